package catalog

import (
	"encoding/json"

	"github.com/apache/iceberg-go"
	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

// The messages of the REST protocol that both the client and the server use.

// separator joins the levels of a namespace in a URL.
const separator = "\x1f"

type tableName struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name"`
}

func nameOf(id table.Identifier) tableName {
	return tableName{icecat.NamespaceFromIdent(id), icecat.TableNameFromIdent(id)}
}

func (n tableName) identifier() table.Identifier {
	return append(append(table.Identifier{}, n.Namespace...), n.Name)
}

type configReply struct {
	Defaults  map[string]string `json:"defaults"`
	Overrides map[string]string `json:"overrides"`
	Endpoints []string          `json:"endpoints,omitempty"`
}

type namespaceMessage struct {
	Namespace  []string          `json:"namespace"`
	Properties map[string]string `json:"properties"`
}

type namespacesReply struct {
	Namespaces [][]string `json:"namespaces"`
}

type tablesReply struct {
	Identifiers []tableName `json:"identifiers"`
}

type createRequest struct {
	Name       string                        `json:"name"`
	Location   string                        `json:"location,omitempty"`
	Schema     *iceberg.Schema               `json:"schema"`
	Spec       *iceberg.UnboundPartitionSpec `json:"partition-spec,omitempty"`
	Order      *table.UnboundSortOrder       `json:"write-order,omitempty"`
	Stage      bool                          `json:"stage-create"`
	Properties map[string]string             `json:"properties,omitempty"`
}

// metadata is the first version of the requested table, with its field ids assigned afresh.
func (r createRequest) metadata(location string) (table.Metadata, error) {
	spec, order := iceberg.UnpartitionedSpec, table.UnsortedSortOrder
	if r.Spec != nil {
		spec = &r.Spec.PartitionSpec
	}
	if r.Order != nil {
		order = r.Order.SortOrder
	}
	return table.NewMetadata(r.Schema, spec, order, location, r.Properties)
}

type commitRequest struct {
	Identifier   tableName          `json:"identifier"`
	Requirements table.Requirements `json:"requirements"`
	Updates      table.Updates      `json:"updates"`
}

type tableReply struct {
	Location    string            `json:"metadata-location"`
	Metadata    json.RawMessage   `json:"metadata"`
	Config      map[string]string `json:"config"`
	Credentials []struct {
		Prefix string            `json:"prefix"`
		Config map[string]string `json:"config"`
	} `json:"storage-credentials"`
}

type errorReply struct {
	Error struct {
		Message string `json:"message"`
		Type    string `json:"type"`
		Code    int    `json:"code"`
	} `json:"error"`
}
