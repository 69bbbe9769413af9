package generator

import (
	"fmt"
	"math/bits"
	"time"
)

const day = 24 * time.Hour

// An origin fixes every row of a sequence.
type origin struct {
	seed uint64
	// day is the start of the first run's day in UTC. It stands in for the clock.
	day time.Time
}

// originFormat is the ID of a stored position.
const originFormat = "seed %d from %s"

func (o origin) String() string {
	return fmt.Sprintf(originFormat, o.seed, o.day.Format(time.DateOnly))
}

func parseOrigin(id string) (o origin, err error) {
	var date string
	if _, err = fmt.Sscanf(id, originFormat, &o.seed, &date); err != nil {
		return o, err
	}
	o.day, err = time.Parse(time.DateOnly, date)
	return o, err
}

// A cursor is the random source of one value. It is SplitMix64, which can be set to any row at no
// cost. Functions that need the row's number or the origin find them here, behind the faker.
type cursor struct {
	origin
	row   int64
	state uint64
}

// seek makes what follows depend only on the seed, the row and the column's salt.
func (c *cursor) seek(row int64, salt uint64) {
	c.row, c.state = row, mix(mix(c.seed^salt)+uint64(row)*gamma)
}

// Uint64 implements rand.Source.
func (c *cursor) Uint64() uint64 {
	c.state += gamma
	return mix(c.state)
}

// below draws from 0 up to n.
func (c *cursor) below(n int64) int64 {
	v, _ := bits.Mul64(c.Uint64(), uint64(n))
	return int64(v)
}

// second draws a whole second from start up to end, which are Unix times.
func (c *cursor) second(start, end int64) time.Time {
	return time.Unix(start+c.below(end-start), 0).UTC()
}

const gamma = 0x9e3779b97f4a7c15

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
