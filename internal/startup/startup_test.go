package startup

import (
	"testing"

	"github.com/substrait-io/substrait"
)

func TestTheLibraryIsLeftNoDefinitionsToParse(t *testing.T) {
	files, err := substrait.GetSubstraitExtensionsFS().ReadDir("extensions")
	if err != nil || len(files) != 1 {
		t.Fatalf("the library has %d files of definitions (%v): has it renamed its variable?", len(files), err)
	}
}
