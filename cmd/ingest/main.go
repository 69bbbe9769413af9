// Command ingest streams a fake-data generator, Kafka and files into Apache Iceberg tables, exactly once.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/ingest-dev/ingest/internal/retry"
	_ "github.com/ingest-dev/ingest/internal/startup"
	"github.com/ingest-dev/ingest/monitor"
)

const (
	// patience is how long a command that a person waits for puts up with an outage.
	patience = 20 * time.Second
	// echo is how soon after a signal another counts as the same.
	echo = 100 * time.Millisecond
)

type cli struct {
	Config    string `help:"A YAML file whose keys are flag names. It may use $${VAR}." placeholder:"FILE"`
	LogFormat string `help:"The log's format: text or json." enum:"text,json" default:"text"`
	Verbose   bool   `help:"Log each checkpoint, and other detail." short:"v"`

	Run        runCmd        `cmd:"" default:"withargs" help:"Stream into a table. This is the default command."`
	Status     statusCmd     `cmd:"" help:"Show a table's size, and how far its input has been read."`
	Query      queryCmd      `cmd:"" help:"Run SQL over the catalog's tables."`
	Explain    explainCmd    `cmd:"" help:"Show the schemas, stages and query plans of a run, and write nothing."`
	Maintain   maintainCmd   `cmd:"" help:"Compact a table, expire its old snapshots and delete its orphan files."`
	Reset      resetCmd      `cmd:"" help:"Go on after a stop, by reading again or by skipping."`
	Serve      serveCmd      `cmd:"" help:"Serve the embedded catalog over Iceberg's REST protocol."`
	Completion completionCmd `cmd:"" help:"Print a shell's completion script."`
	Version    versionCmd    `cmd:"" help:"Print the version."`
}

// A session is what every command runs in.
type session struct {
	// stop ends at the first signal.
	stop    context.Context
	monitor *monitor.Monitor
	config  string
}

// impatient is the context of a command that should answer soon or fail.
func (s *session) impatient() context.Context { return retry.WithPatience(s.stop, patience) }

func newParser(root *cli, settings *settings) *kong.Kong {
	return kong.Must(root,
		kong.Name("ingest"), kong.Description(description), kong.Resolvers(settings), kong.Help(printHelp),
		kong.ConfigureHelp(kong.HelpOptions{WrapUpperBound: 110}),
	)
}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	var root cli
	settings := &settings{}
	parser := newParser(&root, settings)
	kongplete.Complete(parser)
	if len(args) == 0 && os.Getenv("INGEST_TABLE")+os.Getenv("INGEST_TO")+os.Getenv("INGEST_CONFIG")+os.Getenv("INGEST_PRINT") == "" {
		fmt.Fprintf(os.Stderr, "%s\n\nRun `ingest --help` for all commands and flags.\n", description)
		return exitUsage
	}
	command, err := parser.Parse(args)
	mon := monitor.New(monitor.Options{
		Stderr: os.Stderr, LogFormat: root.LogFormat, Verbose: root.Verbose, Version: versionName(), Secrets: secrets(args, command),
	})
	if err != nil {
		if inFile := (configError{}); errors.As(err, &inFile) {
			err = inFile
		} else {
			err = withoutStrayValue(args, err)
		}
		if strings.HasPrefix(err.Error(), "unexpected argument") {
			err = fmt.Errorf("%w; an input goes after --from, and a glob or a query in quotes", err)
		}
		slog.Error(fmt.Sprintf("%v; see `ingest --help`", err))
		return exitUsage
	}
	err = command.Run(&session{stop: onSignal(), monitor: mon, config: root.Config})
	mon.Close()
	return report(err)
}

// onSignal ends at the first SIGINT or SIGTERM. A second one exits, which loses nothing.
func onSignal() context.Context {
	stop, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		slog.Info("stopping; a second signal exits at once")
		cancel()
		// timeout(1) and other wrappers deliver one signal twice: to the process and to its group.
		for first := time.Now(); time.Since(first) < echo; {
			<-signals
		}
		os.Exit(exitFailed)
	}()
	return stop
}
