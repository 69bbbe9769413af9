// Package panics contains the panics that damaged input causes in a library.
package panics

import "fmt"

// AsError calls read, and returns its panic as an error.
func AsError(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return read()
}
