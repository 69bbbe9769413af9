package writer

import (
	"io"
	"net"
	"sync"
)

const chainBlock = 16 << 10

var chainBlocks = sync.Pool{New: func() any { return new([chainBlock]byte) }}

// A chain is a growing run of bytes in reused blocks. Its first block starts small, as most chains stay small.
type chain struct {
	blocks net.Buffers
	size   int
}

func (c *chain) append(data []byte) {
	for len(data) > 0 {
		if c.size == 0 {
			c.blocks = append(c.blocks, nil)
		} else if c.size%chainBlock == 0 {
			c.blocks = append(c.blocks, chainBlocks.Get().(*[chainBlock]byte)[:0])
		}
		last := &c.blocks[len(c.blocks)-1]
		n := min(len(data), chainBlock-len(*last))
		if need := len(*last) + n; need > chainBlock/4 && need > cap(*last) {
			*last = append(chainBlocks.Get().(*[chainBlock]byte)[:0], *last...)
		}
		*last, data = append(*last, data[:n]...), data[n:]
		c.size += n
	}
}

// held is the memory that the chain takes.
func (c *chain) held() int {
	if len(c.blocks) == 1 {
		return cap(c.blocks[0])
	}
	return len(c.blocks) * chainBlock
}

func (c *chain) writeTo(w io.Writer) error {
	for _, block := range c.blocks {
		if _, err := w.Write(block); err != nil {
			return err
		}
	}
	return nil
}

func (c *chain) release() {
	for _, block := range c.blocks {
		if cap(block) == chainBlock {
			chainBlocks.Put((*[chainBlock]byte)(block[:chainBlock]))
		}
	}
	clear(c.blocks)
	c.blocks, c.size = c.blocks[:0], 0
}
