// Package loopback tells the addresses that only this machine can reach.
package loopback

import (
	"net"
	"net/url"
	"strings"
)

// Names reports whether a host, with or without a port, is this machine's loopback.
func Names(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
