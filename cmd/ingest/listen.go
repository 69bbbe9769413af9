package main

import (
	"fmt"
	"net"
	"strings"

	"github.com/ingest-dev/ingest/stream"
)

// listen binds to loopback unless the address names a host.
func listen(address string) (net.Listener, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, stream.Usagef("--http takes :PORT or HOST:PORT: %w", err)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	l, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("%w; give --http another address", err)
	}
	return l, nil
}
