package main

import (
	"fmt"
	"log/slog"
	"net"

	"github.com/ingest-dev/ingest/catalog"
	"github.com/ingest-dev/ingest/stream"
)

type serveCmd struct {
	Catalog catalogFlags `embed:"" group:"Catalog"`
	HTTP    string       `name:"http" default:":8181" help:"Where to listen. :PORT is loopback; any other address needs --token."`
	Token   string       `help:"The bearer token that clients must send. INGEST_TOKEN keeps it out of the process list." placeholder:"SECRET"`
}

func (*serveCmd) Help() string {
	return `Examples:
  ingest serve
  INGEST_TOKEN=... ingest serve --http 0.0.0.0:8181 --warehouse /srv/warehouse`
}

func (c *serveCmd) Run(s *session) error {
	config, err := c.Catalog.config()
	if err != nil {
		return err
	}
	if config.URI != "" {
		return stream.Usagef("serve is for the embedded catalog, and --uri names another; leave out --uri, or unset INGEST_URI")
	}
	l, err := listen(c.HTTP)
	if err != nil {
		return err
	}
	defer func() { _ = l.Close() }()
	if !l.Addr().(*net.TCPAddr).IP.IsLoopback() && c.Token == "" {
		return stream.Usagef("anyone who reaches %s could change or drop every table; set INGEST_TOKEN, or listen on loopback", c.HTTP)
	}
	cat, err := catalog.Open(s.stop, config)
	if err != nil {
		return err
	}
	defer func() { _ = cat.Close() }()
	slog.Info(fmt.Sprintf("serving %s at http://%s", cat, l.Addr()))
	return catalog.Serve(s.stop, cat, l, c.Token)
}
