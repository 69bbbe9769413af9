package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

var errSetAndRemoved = errors.New("a property is both set and removed")

// children lists the namespaces one level below parent, also those that exist only as part of a longer name.
func (s *server) children(r request, parent table.Identifier) ([][]string, error) {
	all, err := s.ListNamespaces(r.ctx, nil)
	children := [][]string{}
	for _, namespace := range all {
		if len(namespace) > len(parent) && slices.Equal(namespace[:len(parent)], parent) {
			children = append(children, namespace[:len(parent)+1])
		}
	}
	slices.SortFunc(children, slices.Compare)
	return slices.CompactFunc(children, slices.Equal), err
}

func (s *server) properties(r request) (map[string]string, error) {
	props, err := s.LoadNamespaceProperties(r.ctx, r.namespace)
	if errors.Is(err, icecat.ErrNoSuchNamespace) {
		if children, _ := s.children(r, r.namespace); len(children) > 0 {
			err = nil
		}
	}
	return merged(props), err
}

func (s *server) getNamespaces(r request) (any, error) {
	if parent := r.URL.Query().Get("parent"); parent != "" {
		r.namespace = strings.Split(strings.ReplaceAll(parent, "%1F", separator), separator) // some clients escape it twice
		if _, err := s.properties(r); err != nil {
			return nil, err
		}
	}
	children, err := s.children(r, r.namespace)
	return namespacesReply{children}, err
}

func (s *server) postNamespace(r request) (any, error) {
	var message namespaceMessage
	if err := r.decode(&message); err != nil {
		return nil, err
	}
	if err := errors.Join(checkNamespace(message.Namespace), s.confineNamespace(message.Properties)); err != nil {
		return nil, err
	}
	return namespaceMessage{message.Namespace, merged(message.Properties)}, s.CreateNamespace(r.ctx, message.Namespace, message.Properties)
}

func (s *server) confineNamespace(props map[string]string) error {
	if location := props["location"]; location != "" {
		return s.confine(location + "/table")
	}
	return nil
}

func (s *server) getNamespace(r request) (any, error) {
	props, err := s.properties(r)
	return namespaceMessage{r.namespace, props}, err
}

func (s *server) headNamespace(r request) (any, error) {
	_, err := s.properties(r)
	return nil, err
}

func (s *server) deleteNamespace(r request) (any, error) {
	children, err := s.children(r, r.namespace)
	if err != nil {
		return nil, err
	}
	if len(children) > 0 {
		return nil, icecat.ErrNamespaceNotEmpty
	}
	return nil, s.DropNamespace(r.ctx, r.namespace)
}

func (s *server) postNamespaceProperties(r request) (any, error) {
	var change struct {
		Removals []string          `json:"removals"`
		Updates  map[string]string `json:"updates"`
	}
	if err := r.decode(&change); err != nil {
		return nil, err
	}
	for _, key := range change.Removals {
		if _, both := change.Updates[key]; both {
			return nil, fmt.Errorf("%w: %s", errSetAndRemoved, key)
		}
	}
	if err := s.confineNamespace(change.Updates); err != nil {
		return nil, err
	}
	done, err := s.UpdateNamespaceProperties(r.ctx, r.namespace, change.Removals, change.Updates)
	return map[string][]string{
		"updated": append([]string{}, done.Updated...),
		"removed": append([]string{}, done.Removed...),
		"missing": append([]string{}, done.Missing...),
	}, err
}
