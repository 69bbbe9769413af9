package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

// settings give the flags that the command line leaves out: first from the environment, then from --config.
type settings struct {
	// file maps a flag's envName to its values. It is nil until --config has been looked for.
	file map[string][]string
}

func envName(flag string) string {
	return "INGEST_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func (*settings) Validate(*kong.Application) error { return nil }

func (s *settings) Resolve(ctx *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	if flag.Name == "help" {
		return nil, nil
	}
	if s.file == nil {
		if err := s.readFile(ctx); err != nil {
			return nil, err
		}
	}
	values := s.file[envName(flag.Name)]
	if text := os.Getenv(envName(flag.Name)); text != "" {
		if values = []string{text}; flag.IsSlice() {
			values = strings.Split(strings.TrimSpace(text), "\n")
		}
	}
	switch {
	case len(values) == 0:
		return nil, nil
	case flag.IsSlice():
		list := make([]any, len(values))
		for i, value := range values {
			list[i] = value
		}
		return list, nil
	case len(values) > 1:
		return nil, fmt.Errorf("it takes one value, and the configuration gives %d", len(values))
	}
	return values[0], nil
}

func (s *settings) readFile(ctx *kong.Context) error {
	s.file = map[string][]string{}
	path := os.Getenv(envName("config"))
	for _, flag := range ctx.Flags() {
		if given, _ := ctx.FlagValue(flag).(string); flag.Name == "config" && given != "" {
			path = given
		}
	}
	if path == "" {
		return nil
	}
	if err := s.parse(path, ctx.Model); err != nil {
		return configError{fmt.Errorf("read --config %s: %w", path, err)}
	}
	return nil
}

// A configError is about the file, not the flag that was being looked up when the file was read.
type configError struct{ error }

func (s *settings) parse(path string, model *kong.Application) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var keys map[string]yaml.Node
	if err := yaml.Unmarshal(text, &keys); err != nil {
		if strings.Contains(err.Error(), "unknown anchor") { // whose name may be a password
			return errors.New("a value that begins with * names no anchor; put it in quotes")
		}
		return err
	}
	var known []string
	for _, command := range model.Children {
		for _, flag := range slices.Concat(command.AllFlags(false)...) {
			known = append(known, envName(flag.Name))
		}
	}
	for key, node := range keys {
		if !slices.Contains(known, envName(key)) {
			return fmt.Errorf("line %d: %q is not a flag", node.Line, key)
		}
		if s.file[envName(key)], err = values(&node); err != nil {
			return fmt.Errorf("line %d: %s: %w", node.Line, key, err)
		}
	}
	return nil
}

// values spells a YAML value as on the command line: a list repeats the flag, and a mapping gives K=V.
func values(node *yaml.Node) (all []string, err error) {
	switch {
	case node.Kind == yaml.AliasNode:
		return values(node.Alias)
	case node.Tag == "!!null":
		return nil, nil
	case node.Kind == yaml.ScalarNode:
		value, err := expand(node.Value)
		return []string{value}, err
	}
	for _, item := range node.Content {
		if item.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("give a value, a list of values or a mapping of values")
		}
		value, err := expand(item.Value)
		if err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	if node.Kind != yaml.MappingNode {
		return all, nil
	}
	var pairs []string
	for pair := range slices.Chunk(all, 2) {
		pairs = append(pairs, pair[0]+"="+pair[1])
	}
	return pairs, nil
}

var variable = regexp.MustCompile(`\$\{(\w+)\}`)

// expand runs after the YAML is parsed, so a variable's value stays text. A bare $ is left for SQL.
func expand(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(use string) string {
		value, ok := os.LookupEnv(use[2 : len(use)-1])
		if !ok {
			err = fmt.Errorf("the variable %s is not set", use)
		}
		return value
	})
	return expanded, err
}
