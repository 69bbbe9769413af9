package checkpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/klauspost/compress/gzip"

	"github.com/ingest-dev/ingest/stream"
)

const (
	// inlineLimit is the most bytes of positions that a table property holds.
	inlineLimit = 64 << 10
	// ownFolder begins with an underscore, so that other engines' orphan clean-up passes over it.
	ownFolder = "_ingest"
)

// A stack is positions in layers, of which a newer one overrides the older. A zero Position in a
// layer forgets its split. Layers are merged when they are of a size, so that a load of very many
// files rewrites each position only a few times.
type stack struct {
	// Positions is the newest layer.
	Positions spelled `json:"positions,omitempty"`
	// Layers are oldest first.
	Layers []layer `json:"layers,omitempty"`
}

// A layer names a file in ownFolder that holds a stack of Positions alone.
type layer struct {
	File  string `json:"file"`
	Count int    `json:"count"`
}

func ownPath(tbl *table.Table, name string) string {
	return strings.TrimRight(tbl.Location(), "/") + "/" + ownFolder + "/" + path.Base(name)
}

func (h *Head) writeStack(ctx context.Context, s stack) (name string, err error) {
	var buf bytes.Buffer
	zipped := gzip.NewWriter(&buf)
	if err := errors.Join(json.NewEncoder(zipped).Encode(s), zipped.Close()); err != nil {
		return "", err
	}
	name = uuid.NewString() + ".json.gz"
	return name, h.writeFile(ctx, ownPath(h.Table, name), buf.Bytes())
}

func (h *Head) readStack(ctx context.Context, name string) (s stack, err error) {
	location := ownPath(h.Table, name)
	defer func() {
		if err != nil {
			err = fmt.Errorf("read the positions in %s: %w", location, err)
		}
	}()
	fs, err := h.Table.FS(ctx)
	if err != nil {
		return s, err
	}
	f, err := fs.Open(location)
	if err != nil {
		return s, err
	}
	defer func() { _ = f.Close() }()
	unzipped, err := gzip.NewReader(f)
	if err != nil {
		return s, err
	}
	// Reading to the end checks the checksum.
	data, err := io.ReadAll(unzipped)
	if err != nil {
		return s, err
	}
	err = json.Unmarshal(data, &s)
	return s, err
}

// A view is a stack with its layers read, oldest first.
type view []stream.Positions

func (v view) get(split string) stream.Position {
	for _, positions := range slices.Backward(v) {
		if p, ok := positions[split]; ok {
			return p
		}
	}
	return stream.Position{}
}

func (v view) flatten() stream.Positions {
	all := stream.Positions{}
	for _, positions := range v {
		maps.Copy(all, positions)
	}
	dropForgotten(all)
	return all
}

func dropForgotten(positions stream.Positions) {
	maps.DeleteFunc(positions, func(_ string, p stream.Position) bool { return p == stream.Position{} })
}

// layerCache holds the layers of the stack that was last used.
type layerCache struct {
	mu   sync.Mutex
	read map[string]stream.Positions
}

func (c *layerCache) view(ctx context.Context, head *Head, s stack) (view, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var v view
	read := map[string]stream.Positions{}
	for _, l := range s.Layers {
		positions, ok := c.read[l.File]
		if !ok {
			stored, err := head.readStack(ctx, l.File)
			if err != nil {
				return nil, err
			}
			positions = stream.Positions(stored.Positions)
		}
		read[l.File], v = positions, append(v, positions)
	}
	c.read = read
	return append(v, stream.Positions(s.Positions)), nil
}

// push gives the stack after the moves, and writes a layer if the newest one has outgrown the property.
func (c *layerCache) push(ctx context.Context, head *Head, s stack, moves []stream.Move) (stack, error) {
	top := stream.Positions{}
	maps.Copy(top, s.Positions)
	for _, m := range moves {
		top[m.Split] = m.To
	}
	if len(s.Layers) == 0 {
		dropForgotten(top)
	}
	encoded, err := json.Marshal(top)
	if err != nil || len(encoded) <= inlineLimit {
		return stack{spelled(top), s.Layers}, err
	}
	v, err := c.view(ctx, head, s)
	if err != nil {
		return s, err
	}
	n := len(s.Layers)
	for ; n > 0 && s.Layers[n-1].Count <= 2*len(top); n-- {
		merged := maps.Clone(v[n-1])
		maps.Copy(merged, top)
		top = merged
	}
	if n == 0 {
		dropForgotten(top)
	}
	if len(top) == 0 {
		return stack{}, nil
	}
	name, err := head.writeStack(ctx, stack{Positions: spelled(top)})
	if err != nil {
		return s, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.read[name] = top
	return stack{Layers: append(slices.Clone(s.Layers[:n]), layer{name, len(top)})}, nil
}
