package main

import (
	"strings"
	"testing"
)

func TestASpaceInAPropertyIsNamedAndItsValueIsNot(t *testing.T) {
	for line, want := range map[string]string{
		"--table t --catalog-property token HUSH":                       "--catalog-property takes KEY=VALUE",
		"--table t --catalog-property=token HUSH":                       "--catalog-property takes KEY=VALUE",
		"--table t --catalog-property token= HUSH":                      "--catalog-property takes KEY=VALUE",
		"--table t --catalog-property token --HUSH":                     "--catalog-property takes KEY=VALUE",
		"--table t --catalog-property header.Authorization=Bearer HUSH": "--catalog-property takes KEY=VALUE",
		"query --catalog-property token = HUSH":                         "--catalog-property takes KEY=VALUE",
		"--kafka-property sasl.password HUSH --table t":                 "--kafka-property takes KEY=VALUE",
		"--source-property s3.secret-access-key =HUSH":                  "--source-property takes KEY=VALUE",
		"--catalog-property token=HUSH --tabel t":                       "unknown flag --tabel",
	} {
		args := strings.Fields(line)
		_, err := newParser(&cli{}, &settings{}).Parse(args)
		if err == nil {
			t.Fatalf("%s was accepted", line)
		}
		if got := withoutStrayValue(args, err).Error(); !strings.Contains(got, want) || strings.Contains(got, "HUSH") {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
