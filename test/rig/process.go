package rig

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience is how long the rig waits for anything before it fails the test.
const Patience = 2 * time.Minute

var buildFolder string

// Main runs the tests, and removes the binary if one was built.
func Main(m *testing.M) {
	code := m.Run()
	_ = os.RemoveAll(buildFolder)
	os.Exit(code)
}

var binary = sync.OnceValues(func() (path string, err error) {
	if given := os.Getenv("STACK_BINARY"); given != "" {
		return filepath.Abs(given)
	}
	if buildFolder, err = os.MkdirTemp("", "ingest-binary"); err != nil {
		return "", err
	}
	path = filepath.Join(buildFolder, "ingest")
	if out, err := exec.Command("go", "build", "-ldflags=-w", "-o", path, "github.com/ingest-dev/ingest/cmd/ingest").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the binary: %w\n%s", err, out)
	}
	return path, nil
})

// Binary is the path in STACK_BINARY, or else of a binary built once for all tests.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	check(t, err)
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until done holds.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	start := time.Now()
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Since(start) > Patience {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// A Command is one run of the binary. It inherits nothing but PATH from the test's environment.
type Command struct {
	Args []string
	// Env holds NAME=VALUE entries, which win over the rig's own.
	Env   []string
	Stdin io.Reader
	// Dir is the working folder; a fresh one if empty.
	Dir string
	// Through is a program and its arguments, such as prlimit, that runs the binary.
	Through []string
}

// A Process is a running Command.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Run runs the command to its end.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	return c.Start(t).Wait()
}

// Start runs the command in the background. If the test fails, its stderr is logged.
func (c Command) Start(t testing.TB) *Process {
	t.Helper()
	words := append(append(append([]string{}, c.Through...), Binary(t)), c.Args...)
	p := &Process{t: t, cmd: exec.Command(words[0], words[1:]...), ended: make(chan struct{})}
	home := t.TempDir()
	if p.cmd.Dir = c.Dir; c.Dir == "" {
		p.cmd.Dir = t.TempDir()
	}
	p.cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_REGION=us-east-1",
	}, c.Env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	var stdin io.WriteCloser
	if c.Stdin != nil { // copied here, as exec would wait for a reader that never ends
		var err error
		stdin, err = p.cmd.StdinPipe()
		check(t, err)
	}
	check(t, p.cmd.Start())
	if stdin != nil {
		go func() {
			_, _ = io.Copy(stdin, c.Stdin)
			_ = stdin.Close()
		}()
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.ended
		if t.Failed() {
			stderr := p.Stderr()
			t.Logf("ingest %q: %s\n%s", c.Args, p.cmd.ProcessState, stderr[max(0, len(stderr)-4000):])
		}
	})
	return p
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has ended. SIGSTOP freezes it, and SIGCONT thaws it.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends SIGINT, and waits for the end.
func (p *Process) Stop() Result {
	p.t.Helper()
	p.Signal(os.Interrupt)
	return p.Wait()
}

// Kill is kill -9. The result's Code is Killed, unless the process had ended by itself.
func (p *Process) Kill() Result {
	p.t.Helper()
	p.Signal(os.Kill)
	return p.Wait()
}

// Wait waits for the end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT) // for the stacks of its goroutines
		select {
		case <-p.ended:
			p.t.Log(p.Stderr())
		case <-time.After(5 * time.Second):
		}
		p.t.Fatalf("ingest %q did not end", p.cmd.Args[1:])
	}
	return Result{p.t, p.cmd.ProcessState.ExitCode(), p.Stdout(), p.Stderr()}
}

// Until waits until done holds, and fails the test if the process ends first.
func (p *Process) Until(what string, done func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		running, reached := p.Running(), done()
		if !running && !reached {
			p.t.Fatalf("ingest ended before %s", what)
		}
		return reached
	})
}

// UntilLogged waits until stderr holds the text.
func (p *Process) UntilLogged(text string) {
	p.t.Helper()
	p.Until(fmt.Sprintf("%q was logged", text), func() bool { return strings.Contains(p.Stderr(), text) })
}

// Killed is the Code of a process that a signal ended.
const Killed = -1

// A Result is how a process ended.
type Result struct {
	t              testing.TB
	Code           int
	Stdout, Stderr string
}

// Expect fails the test unless the process exited with the code, and logged each of the texts.
func (r Result) Expect(code int, logged ...string) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("ingest exited %d, want %d", r.Code, code)
	}
	for _, text := range logged {
		if !strings.Contains(r.Stderr, text) {
			r.t.Fatalf("ingest did not log %q", text)
		}
	}
	return r
}
