package generator

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/brianvoe/gofakeit/v7"
)

// maxSize bounds the product of a call's counts and lengths, so that a value fits in a record.
const maxSize = 4_000_000

// A call is a gofakeit function with its arguments.
type call struct {
	name string
	arguments
}

var (
	callSyntax    = regexp.MustCompile(`(?s)^\s*([\w -]+?)\s*(?::(.*))?$`)
	templateCalls = regexp.MustCompile(`\{(\w+)(?::(?:[^{}]|\{[^{}]*\})*)?\}`)
	sizeParams    = regexp.MustCompile(`count$|^(length|width|height|words|numdice|bitSize)$`)
)

// parseCall reads NAME, NAME:ARGUMENTS, either of them in braces, or a template of text and calls.
func parseCall(text string) (call, error) {
	if trimmed := strings.TrimSpace(text); trimmed != "" && templateCalls.FindString(trimmed) == trimmed {
		text = trimmed[1 : len(trimmed)-1]
	}
	parts := callSyntax.FindStringSubmatch(text)
	if parts != nil {
		if name, info := lookup(parts[1]); info != nil {
			c := call{name, arguments{info, gofakeit.NewMapParams()}}
			return c, c.bind(parts[2])
		}
	}
	if templateCalls.MatchString(text) || strings.ContainsAny(text, "#?") {
		return parseCall("generate:" + text)
	}
	name, _, _ := strings.Cut(strings.ReplaceAll(text, "(", ":"), ":")
	return call{}, unknown(name)
}

// lookup finds a function however its name is cased and spaced: FirstName, first_name, firstname.
func lookup(name string) (string, *gofakeit.Info) {
	for _, spelling := range []string{strings.ToLower(name), squeeze(name)} {
		if info, ok := gofakeit.FuncLookups[spelling]; ok {
			return spelling, &info
		}
	}
	return "", nil
}

func squeeze(name string) string {
	return strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(name))
}

// bind hands the arguments to the function's parameters, in order.
func (c call) bind(text string) error {
	params := c.info.Params
	values := splitList(text)
	if text != "" && len(params) == 1 && (params[0].Type == "string" || isList(params[0]) && len(values) > 1) {
		values = []string{text} // A lone text keeps its commas, and a lone list needs no brackets.
	}
	if len(values) > len(params) {
		return fmt.Errorf("too many arguments; write %s", c.usage())
	}
	size := 1.0
	for i, param := range params {
		switch {
		case i >= len(values) || values[i] == "":
			if param.Default == "" && !param.Optional {
				return fmt.Errorf("the argument %s is missing; write %s", strings.ToUpper(param.Field), c.usage())
			}
		case isList(param):
			items := values[i]
			if strings.HasPrefix(items, "[") && strings.HasSuffix(items, "]") {
				items = items[1 : len(items)-1]
			}
			for _, item := range splitList(items) {
				c.given.Add(param.Field, item)
			}
		default:
			c.given.Add(param.Field, values[i])
			if n, err := strconv.ParseFloat(values[i], 64); err == nil && sizeParams.MatchString(param.Field) {
				size *= max(n, 1)
			}
		}
	}
	if size > maxSize {
		return fmt.Errorf("each value would have %.0f parts, and the limit is %d", size, maxSize)
	}
	if c.name == "generate" {
		return checkTemplate(text)
	}
	return nil
}

// checkTemplate refuses the calls that gofakeit would copy into the value as text.
func checkTemplate(template string) error {
	for _, match := range templateCalls.FindAllStringSubmatch(template, -1) {
		if _, ok := gofakeit.FuncLookups[match[1]]; !ok {
			return unknown(match[1])
		}
		if _, err := parseCall(match[0]); err != nil {
			return err
		}
	}
	return nil
}

func isList(param gofakeit.Param) bool { return strings.HasPrefix(param.Type, "[]") }

// splitList cuts text at the commas that are outside brackets and braces.
func splitList(text string) (items []string) {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	depth, start := 0, 0
	for i, char := range text {
		switch {
		case char == '[' || char == '{':
			depth++
		case char == ']' || char == '}':
			depth--
		case char == ',' && depth == 0:
			items, start = append(items, strings.TrimSpace(text[start:i])), i+1
		}
	}
	return append(items, strings.TrimSpace(text[start:]))
}

// usage spells the call with its parameters' names, as in number:MIN,MAX.
func (c call) usage() string {
	usage, separator := c.name, ":"
	for _, param := range c.info.Params {
		name := strings.ToUpper(param.Field)
		if isList(param) {
			name = "[" + name + "]"
		}
		usage, separator = usage+separator+name, ","
	}
	return usage
}

// unknown suggests functions whose names are near the given one, contain it or have it as a keyword.
func unknown(name string) error {
	if name = strings.TrimSpace(name); name == "" {
		return errors.New("the function is missing, as in age=number:18,99")
	}
	type candidate struct {
		name     string
		distance int
	}
	var near []candidate
	wanted := squeeze(name)
	for known, info := range gofakeit.FuncLookups {
		if known == name {
			return fmt.Errorf("write the call as %s", call{known, arguments{info: &info}}.usage())
		}
		distance := levenshtein.ComputeDistance(wanted, known)
		switch {
		case distance <= 1+len(wanted)/4:
		case len(wanted) > 2 && strings.Contains(known, wanted):
			distance += 100
		case slices.Contains(info.Aliases, name) || slices.Contains(info.Keywords, wanted):
			distance += 200
		default:
			continue
		}
		near = append(near, candidate{known, distance})
	}
	if len(near) == 0 {
		return fmt.Errorf("there is no function %q; try name, email, city, uuid, number:1,100 or another of gofakeit's", name)
	}
	slices.SortFunc(near, func(a, b candidate) int { return cmp.Or(a.distance-b.distance, cmp.Compare(a.name, b.name)) })
	var names []string
	for _, c := range near[:min(len(near), 4)] {
		names = append(names, c.name)
	}
	return fmt.Errorf("there is no function %q; did you mean %s?", name, strings.Join(names, ", "))
}

// generate calls the function. Some of gofakeit's panic on arguments that they do not expect.
func (c call) generate(faker *gofakeit.Faker) (value any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	if value, err = c.info.Generate(faker, c.given, c.info); err == nil && value == nil {
		err = errors.New("it gives no value")
	}
	return value, err
}
