package generator

import (
	"fmt"
	"time"

	"github.com/brianvoe/gofakeit/v7"
)

// Our functions are registered with gofakeit, so that templates can use them too.
func init() {
	add("lotrcharacter", "string", nil, func(c *cursor, _ arguments) (any, error) {
		return characters[c.below(int64(len(characters)))], nil
	})
	add("lotrlocation", "string", nil, func(c *cursor, _ arguments) (any, error) {
		return locations[c.below(int64(len(locations)))], nil
	})
	start := []gofakeit.Param{{Field: "start", Type: "int", Default: "0"}}
	add("sequence", "int", start, func(c *cursor, a arguments) (any, error) {
		start, err := a.info.GetInt(a.given, "start")
		return int64(start) + c.row, err
	})

	// gofakeit's versions of these read the clock.
	const halfDay = 12 * 60 * 60
	replace("pastdate", func(c *cursor, _ arguments) (any, error) {
		return c.second(c.day.Unix()-halfDay, c.day.Unix()), nil
	})
	replace("futuredate", func(c *cursor, _ arguments) (any, error) {
		tomorrow := c.day.Add(day).Unix()
		return c.second(tomorrow, tomorrow+halfDay), nil
	})
	replace("year", func(c *cursor, _ arguments) (any, error) { return sinceNineteenHundred(c).Year(), nil })
	replace("creditcardexp", func(c *cursor, _ arguments) (any, error) {
		return fmt.Sprintf("%02d/%02d", 1+c.below(12), (int64(c.day.Year())+1+c.below(10))%100), nil
	})
	replace("date", func(c *cursor, _ arguments) (any, error) {
		return sinceNineteenHundred(c).Format(time.RFC3339), nil
	})
	replace("daterange", dateRange)
}

type arguments struct {
	info  *gofakeit.Info
	given *gofakeit.MapParams
}

// or gives an argument's text, or the fallback if it was left out.
func (a arguments) or(name, fallback string) string {
	if a.given == nil || len(a.given.Get(name)) == 0 {
		return fallback
	}
	return a.given.Get(name)[0]
}

type function func(*cursor, arguments) (any, error)

func add(name, output string, params []gofakeit.Param, ours function) {
	generate := func(f *gofakeit.Faker, given *gofakeit.MapParams, info *gofakeit.Info) (any, error) {
		return ours(f.Rand.(*cursor), arguments{info, given})
	}
	gofakeit.AddFuncLookup(name, gofakeit.Info{Display: name, Output: output, Params: params, Generate: generate})
}

// replace puts ours in the place of a function. Calls that name a format stay with gofakeit, which
// alone knows its spelling of formats.
func replace(name string, ours function) {
	info := *gofakeit.GetFuncLookup(name)
	theirs := info.Generate
	info.Generate = func(f *gofakeit.Faker, given *gofakeit.MapParams, info *gofakeit.Info) (any, error) {
		if a := (arguments{info, given}); a.or("format", "") == "" {
			return ours(f.Rand.(*cursor), a)
		}
		return theirs(f, given, info)
	}
	gofakeit.AddFuncLookup(name, info)
}

func sinceNineteenHundred(c *cursor) time.Time {
	return c.second(time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC).Unix(), c.day.Unix())
}

// dateRange includes both ends. Unlike gofakeit's, it is right outside the years 1678 to 2261 too.
func dateRange(c *cursor, a arguments) (any, error) {
	start, err := time.Parse(time.DateOnly, a.or("startdate", "1970-01-01"))
	if err != nil {
		return nil, err
	}
	end, err := time.Parse(time.DateOnly, a.or("enddate", c.day.Format(time.DateOnly)))
	if err != nil {
		return nil, err
	}
	if end.Before(start) {
		start, end = end, start
	}
	return c.second(start.Unix(), end.Add(day).Unix()).Format(time.DateOnly), nil
}
