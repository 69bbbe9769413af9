package stream

import (
	"errors"
	"fmt"
)

// ErrDisplaced says that another writer has moved the positions that this one started from.
var ErrDisplaced = errors.New("displaced by another writer")

// A UsageError is a mistake in the command, which no restart will mend. The process exits 2.
type UsageError struct{ error }

// Usagef formats a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

func (e UsageError) Unwrap() error { return e.error }

// A StopError halts a pipeline until a person decides. The process exits 3.
type StopError struct {
	Cause string
	// ReadAgain and Skip, where set, say what `ingest reset --read-again` and `ingest reset --skip`
	// would do about it. Each is printed with the whole command.
	ReadAgain, Skip string
	// Splits are the splits that those commands must name; a final * stands for any ending.
	Splits []string
}

// Stopf formats a StopError that no reset would mend.
func Stopf(format string, args ...any) error { return &StopError{Cause: fmt.Sprintf(format, args...)} }

func (e *StopError) Error() string { return e.Cause }
