package main

import (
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
