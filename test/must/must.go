// Package must holds the small assertions that the tests of all packages share.
package must

import (
	"strings"
	"testing"
)

// Do panics if a step that sets a test up has failed.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Get is Do for a step that gives a value.
func Get[T any](value T, err error) T {
	Do(err)
	return value
}

// Equal fails the test, which goes on, unless got is want.
func Equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

// Say fails the test, which goes on, unless err has the text in it.
func Say(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}
