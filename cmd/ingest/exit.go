package main

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"

	"github.com/ingest-dev/ingest/stream"
)

const (
	exitFailed  = 1 // A restart may help.
	exitUsage   = 2
	exitStopped = 3 // Until a person decides.
)

// resettable is a stop, with the command that `reset` takes for its table.
type resettable struct {
	error
	command string
}

func (r resettable) Unwrap() error { return r.error }

// report logs a command's failure, and gives its exit code.
func report(err error) int {
	if err == nil {
		return 0
	}
	for line := range strings.Lines(err.Error()) {
		slog.Error(strings.TrimSuffix(line, "\n"))
	}
	var stop *stream.StopError
	var usage stream.UsageError
	switch {
	case errors.As(err, &stop):
		if r, ok := errors.AsType[resettable](err); ok {
			adviseReset(stop, r.command)
		}
		return exitStopped
	case errors.As(err, &usage):
		return exitUsage
	}
	return exitFailed
}

func adviseReset(stop *stream.StopError, command string) {
	splits := ""
	for _, split := range stop.Splits {
		splits += " --split " + shellQuote(split)
	}
	for _, way := range [][2]string{{"--read-again", stop.ReadAgain}, {"--skip", stop.Skip}} {
		if flag, effect := way[0], way[1]; effect != "" {
			slog.Info(fmt.Sprintf("to %s, run:", effect))
			slog.Info(fmt.Sprintf("  %s %s%s", command, flag, splits))
		}
	}
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
