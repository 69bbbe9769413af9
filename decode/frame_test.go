package decode

import (
	"errors"
	"testing"
)

func TestJSONInAnyLayoutGivesTheSameRows(t *testing.T) {
	const a, b = `{"s":"}\\\"{ and more","o":{"n":1}}`, `{"s":"]\\","o":{"n":2}}`
	const pretty = "{\n  \"s\": \"]\\\\\",\n  \"o\": {\n    \"n\": 2\n  }\n}"
	for name, content := range map[string]string{
		"lines":             a + "\n" + b + "\n",
		"byte-order mark":   byteOrderMark + a + "\r\n\r\n" + b,
		"CR":                a + "\r" + b + "\r",
		"concatenated":      a + b,
		"array":             "[" + a + "," + b + "]",
		"pretty array":      "\n[\n" + a + ",\n" + pretty + "\n]\n",
		"two arrays":        "[" + a + "]\n[" + b + "]\n",
		"compact, then not": a + "\n" + pretty + "\n",
	} {
		t.Run(name, func(t *testing.T) { readFile(t, "in.json", content, FileOptions{}).expect(t, []string{a, b}) })
	}
}

func TestABrokenFirstLineTakesNoOthersWithIt(t *testing.T) {
	readFile(t, "in.json", "{\"a\":\n{\"a\":1}\n{\"a\":2}\n", FileOptions{}).expect(t, []string{`{"a":1}`, `{"a":2}`}, "")
}

func TestAnArrayWithoutItsEndIsCutOff(t *testing.T) {
	for _, content := range []string{`[`, `[{"a":1}`, `[{"a":1},`, `[{"a":1},{"a"`} {
		if _, err := frameFile("in.json", []byte(content), FileOptions{}, 100); !errors.Is(err, ErrCutOff) {
			t.Errorf("%s gave %v", content, err)
		}
	}
}

func FuzzJSONFile(f *testing.F) {
	f.Add([]byte("[{\"a\":\"}\\\"\"},\n{\"b\":{\"c\":[{}]}}]"))
	f.Add([]byte("{\n\"a\":1}{\"a\":2}"))
	f.Fuzz(func(t *testing.T, content []byte) {
		var whole, bytewise valueScanner
		want := -1
		for i := range content {
			if bytewise.scan(content[i:i+1], false) > 0 {
				want = i + 1
			}
		}
		if got := whole.scan(content, false); got != want || whole != bytewise {
			t.Fatalf("%q was cut at %d, but at %d byte by byte", content, got, want)
		}
		checkFile(t, "in.json", content)
	})
}
