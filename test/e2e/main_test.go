package e2e

import (
	"testing"

	"github.com/ingest-dev/ingest/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
