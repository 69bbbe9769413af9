package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A millis is a duration, or a bare number of milliseconds, as Flink's flags have it.
type millis time.Duration

func (m *millis) UnmarshalText(text []byte) error {
	if _, err := strconv.ParseFloat(string(text), 64); err == nil {
		return (*duration)(m).UnmarshalText(fmt.Appendf(nil, "%sms", text))
	}
	return (*duration)(m).UnmarshalText(text)
}

// A duration is Go's, or a number of days.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	number, inDays := strings.CutSuffix(string(text), "d")
	if inDays {
		number += "h"
	}
	value, err := time.ParseDuration(number)
	if err != nil || value < 0 || inDays && value > math.MaxInt64/24 {
		return fmt.Errorf("%q is not a length of time, such as 500ms, 10s, 5m, 1h or 1d", text)
	}
	if inDays {
		value *= 24
	}
	*d = duration(value)
	return nil
}

// A size is a number of bytes, such as 512MiB.
type size int64

func (s *size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64/8 {
		return fmt.Errorf("%q is not a size, such as 512MiB or 2GiB", text)
	}
	*s = size(n)
	return nil
}

// A textOrFile is its own text, or with @ that of a file.
type textOrFile string

func (t *textOrFile) UnmarshalText(text []byte) (err error) {
	if path, ok := strings.CutPrefix(string(text), "@"); ok {
		text, err = os.ReadFile(path)
	}
	*t = textOrFile(strings.TrimPrefix(string(text), "\ufeff"))
	return err
}

// pairs are the K=V values of a repeated flag.
type pairs []string

func (p pairs) Validate() error {
	for _, pair := range p {
		if key, _, ok := strings.Cut(pair, "="); !ok || key == "" {
			return errors.New("each value must be KEY=VALUE") // The value may be a secret.
		}
	}
	return nil
}

func (p pairs) byKey() map[string]string {
	m := map[string]string{}
	for _, pair := range p {
		key, value, _ := strings.Cut(pair, "=")
		m[strings.TrimSpace(key)] = value
	}
	return m
}
