package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/alecthomas/kong"
)

var (
	secretKey = regexp.MustCompile(`(?i)secret|password|token$|credential$|jaas|user\.info|authorization|keystore\.key|key\.pem|api.?key|^header\..*(auth|token|key|cookie)`)
	// quoted finds the password inside sasl.jaas.config.
	quoted = regexp.MustCompile(`(?i)(?:password|secret)\s*=\s*["']([^"']+)`)
	// oddPassword finds a URL's password that the log could take for a port and a path, as AWS's keys have slashes.
	oddPassword = regexp.MustCompile(`^[^\s]*?://[^\s/:@\[]*:([^/\s@]*[/ ].*)@`)
)

// secrets gathers the values that no log, page or error may show.
func secrets(args []string, command *kong.Context) []string {
	found := []string{os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SESSION_TOKEN")}
	settings := append([]string{}, args...)
	if command != nil {
		for _, flag := range command.Flags() {
			switch value := flag.Target.Interface().(type) {
			case pairs:
				settings = append(settings, value...)
			case string:
				settings = append(settings, flag.Name+"="+value)
			}
		}
	}
	for _, setting := range settings {
		if match := oddPassword.FindStringSubmatch(setting); match != nil {
			found = append(found, match[1])
		}
		key, value, _ := strings.Cut(setting, "=")
		if !secretKey.MatchString(key) || strings.ContainsAny(key, " \n") {
			continue
		}
		_, afterUser, _ := strings.Cut(value, ":")
		found = append(found, value, afterUser)
		for _, match := range quoted.FindAllStringSubmatch(value, -1) {
			found = append(found, match[1])
		}
	}
	return found
}

// withoutStrayValue replaces the error of a command line on which a space has cut a property in two,
// since the parser repeats the word that it did not expect.
func withoutStrayValue(args []string, err error) error {
	for i, arg := range args {
		flag, pair, joined := strings.Cut(arg, "=")
		if !strings.HasPrefix(flag, "--") || !strings.HasSuffix(flag, "-property") {
			continue
		}
		rest := args[i+1:]
		if !joined && len(rest) > 0 {
			pair, rest = rest[0], rest[1:]
		}
		if len(rest) == 0 {
			continue
		}
		key, _, whole := strings.Cut(pair, "=")
		if !whole || secretKey.MatchString(key) && strings.Contains(err.Error(), "unexpected argument "+rest[0]) {
			return fmt.Errorf("%s takes KEY=VALUE as one word: put no space around the =, and quote a value that has spaces", flag)
		}
	}
	return err
}
