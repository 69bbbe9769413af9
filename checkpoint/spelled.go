package checkpoint

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ingest-dev/ingest/stream"
)

// spelled is positions as they are stored. A file's name may hold bytes that are not UTF-8, which JSON
// would replace, so such a name is stored in quotes with those bytes escaped.
type spelled stream.Positions

func (s spelled) MarshalJSON() ([]byte, error) {
	stored := make(stream.Positions, len(s))
	for split, p := range s {
		if !utf8.ValidString(split) || strings.HasPrefix(split, `"`) {
			split = strconv.Quote(split)
		}
		stored[split] = p
	}
	return json.Marshal(stored)
}

func (s *spelled) UnmarshalJSON(data []byte) error {
	var stored stream.Positions
	err := json.Unmarshal(data, &stored)
	*s = make(spelled, len(stored))
	for split, p := range stored {
		if err == nil && strings.HasPrefix(split, `"`) {
			split, err = strconv.Unquote(split)
		}
		(*s)[split] = p
	}
	return err
}
