package monitor

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"
)

const (
	eraseLine    = "\r\x1b[K"
	defaultWidth = 80
)

// A console is standard error. On a terminal it keeps the status line below whatever is written.
type console struct {
	out io.Writer
	// width is nil where there is no status line.
	width func() int

	mu     sync.Mutex
	line   string
	paused int
}

func newConsole(out io.Writer, json bool) *console {
	c := &console{out: out}
	if file, ok := out.(*os.File); ok && !json && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		c.width = func() int {
			width, _, _ := term.GetSize(int(file.Fd()))
			return cmp.Or(width, defaultWidth)
		}
	}
	return c
}

func (c *console) live() bool { return c.width != nil }

// Write takes whole lines.
func (c *console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.line == "" {
		return c.out.Write(lines)
	}
	_, err := fmt.Fprintf(c.out, "%s%s%s", eraseLine, lines, c.line)
	return len(lines), err
}

// show replaces the status line. The empty line removes it.
func (c *console) show(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused == 0 {
		c.draw(line)
	}
}

func (c *console) draw(line string) {
	if line != "" {
		// A line that wrapped could not be erased. The margin leaves room for an echoed ^C.
		line = fmt.Sprintf("%.*s", max(c.width()-3, 0), line)
	}
	if line != c.line {
		c.line = line
		fmt.Fprint(c.out, eraseLine+line)
	}
}

func (c *console) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paused++
	c.draw("")
}

// resume leaves the line to the next redraw, so that a run of pauses does not flicker.
func (c *console) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paused--
}
