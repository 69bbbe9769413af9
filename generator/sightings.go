package generator

import (
	"time"

	"github.com/apache/iceberg-go"

	"github.com/ingest-dev/ingest/internal/render"
)

// sightings are the default rows: a character, a place and a second of the last 500 years.
type sightings struct{}

func (sightings) schema() *iceberg.Schema {
	return iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "character", Type: iceberg.PrimitiveTypes.String, Required: true},
		iceberg.NestedField{ID: 2, Name: "location", Type: iceberg.PrimitiveTypes.String, Required: true},
		iceberg.NestedField{ID: 3, Name: "event_time", Type: iceberg.PrimitiveTypes.TimestampTz, Required: true},
	)
}

func (sightings) appendRows(buf []byte, o origin, first, end int64) []byte {
	c := cursor{origin: o}
	since, until := o.day.AddDate(-500, 0, 0).Unix(), o.day.Unix()
	for row := first; row < end; row++ {
		c.seek(row, 0)
		buf = append(buf, characterJSON[c.below(int64(len(characterJSON)))]...)
		buf = append(buf, locationJSON[c.below(int64(len(locationJSON)))]...)
		buf = c.second(since, until).AppendFormat(buf, time.RFC3339)
		buf = append(buf, "\"}\n"...)
	}
	return buf
}

// Each name with the JSON around it, so that a row is two copies and a time.
var (
	characterJSON = surround(`{"character":`, characters, `,`)
	locationJSON  = surround(`"location":`, locations, `,"event_time":"`)
)

func surround(before string, names []string, after string) []string {
	pieces := make([]string, len(names))
	for i, name := range names {
		pieces[i] = string(render.AppendString([]byte(before), name)) + after
	}
	return pieces
}

// A change to either list changes the rows of every seed.
var characters = []string{
	"Aragorn", "Arwen Undómiel", "Barliman Butterbur", "Beregond", "Bilbo Baggins", "Boromir",
	"Celeborn", "Círdan", "Denethor", "Elrond", "Éomer", "Éowyn", "Faramir", "Farmer Maggot",
	"Frodo Baggins", "Galadriel", "Gandalf the Grey", "Ghân-buri-Ghân", "Gimli", "Glóin",
	"Glorfindel", "Goldberry", "Gríma Wormtongue", "Haldir", "Háma", "Imrahil", "Legolas",
	"Lobelia Sackville-Baggins", "Meriadoc Brandybuck", "Peregrin Took", "Quickbeam",
	"Radagast the Brown", "Rosie Cotton", "Samwise Gamgee", "Saruman the White", "Sauron",
	"Shadowfax", "Shelob", "Sméagol", "Théoden", "Tom Bombadil", "Treebeard", "Uglúk",
	"Witch-king of Angmar",
}

var locations = []string{
	"Aglarond", "Amon Dîn", "Amon Hen", "Anduin", "Angmar", "Annúminas", "Anórien", "Archet",
	"Argonath", "Arnor", "Bag End", "Barad-dûr", "Barrow-downs", "Belfalas", "Black Gate",
	"Blue Mountains", "Brandy Hall", "Bree", "Bridge of Khazad-dûm", "Brown Lands", "Buckland",
	"Bywater", "Cair Andros", "Caradhras", "Caras Galadhon", "Carn Dûm", "Cerin Amroth",
	"Cirith Ungol", "Crickhollow", "Dagorlad", "Dale", "Dead Marshes", "Dimrill Dale", "Dol Amroth",
	"Dol Guldur", "Drúadan Forest", "Dunharrow", "Dunland", "Edoras", "Emyn Muil", "Ephel Dúath",
	"Erebor", "Eregion", "Eriador", "Esgaroth", "Ettenmoors", "Falls of Rauros", "Fangorn",
	"Field of Cormallen", "Ford of Bruinen", "Fornost", "Gap of Rohan", "Gladden Fields", "Gondor",
	"Gorgoroth", "Grey Havens", "Harad", "Helm's Deep", "Henneth Annûn", "Hobbiton", "Iron Hills",
	"Isengard", "Ithilien", "Lossarnach", "Lothlórien", "Meduseld", "Michel Delving",
	"Midgewater Marshes", "Minas Morgul", "Minas Tirith", "Mirkwood", "Misty Mountains", "Mordor",
	"Moria", "Mount Doom", "Númenor", "Old Forest", "Orthanc", "Osgiliath", "Paths of the Dead",
	"Pelargir", "Pelennor Fields", "Rath Dínen", "Rhûn", "Rivendell", "Rohan", "Sea of Núrnen",
	"The Prancing Pony", "The Shire", "Trollshaws", "Udûn", "Umbar", "Valinor", "Weathertop",
}
