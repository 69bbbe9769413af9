package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/ingest-dev/ingest/internal/retry"
	"github.com/ingest-dev/ingest/stream"
)

// Create makes the table and its namespace. If the table turns out to exist, it returns that one,
// which may be another writer's: check it with Agrees.
func (c *Catalog) Create(ctx context.Context, id table.Identifier, d Definition) (*table.Table, error) {
	if c.readOnly {
		return nil, errReadOnly
	}
	if err := checkName(id); err != nil {
		return nil, err
	}
	request, err := d.request(icecat.TableNameFromIdent(id))
	if err != nil {
		return nil, err
	}
	var made version
	err = retry.Do(ctx, "create table "+Name(id), IsOutage, func() (err error) {
		if made, err = c.create(ctx, id, request); err == nil || IsOutage(err) {
			return err
		}
		// Catalogs word a lost race in many ways, so look for a winner after any refusal.
		winner, loadErr := c.backend.load(ctx, id)
		if loadErr == nil || IsOutage(loadErr) {
			made, err = winner, loadErr
		} else if errors.Is(err, icecat.ErrTableAlreadyExists) && errors.Is(loadErr, ErrNoSuchTable) {
			err = outage{err}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.table(id, made), nil
}

// create asks for the table first, since a user who may create tables often may not create namespaces.
func (c *Catalog) create(ctx context.Context, id table.Identifier, request createRequest) (version, error) {
	made, err := c.backend.create(ctx, id, request)
	if !errors.Is(err, icecat.ErrNoSuchNamespace) {
		return made, err
	}
	var refused error
	for levels := 1; levels < len(id); levels++ {
		if refused = c.backend.createNamespace(ctx, id[:levels]); IsOutage(refused) {
			return made, refused
		}
	}
	made, err = c.backend.create(ctx, id, request)
	if refused != nil && errors.Is(err, icecat.ErrNoSuchNamespace) {
		if err = fmt.Errorf("create its namespace: %w", refused); errors.Is(refused, icecat.ErrNamespaceAlreadyExists) {
			err = outage{err}
		}
	}
	return made, err
}

// Configure gives an existing table the Properties and SortBy that it lacks.
func (c *Catalog) Configure(ctx context.Context, tbl *table.Table, d Definition) (*table.Table, error) {
	return c.change(ctx, tbl, "configure table", func(tbl *table.Table) (reqs []table.Requirement, updates []table.Update, err error) {
		version, err := d.formatVersion()
		if err != nil {
			return nil, nil, err
		}
		if has := tbl.Metadata().Version(); version > has {
			updates = append(updates, table.NewUpgradeFormatVersionUpdate(version))
		} else if version != 0 && version < has {
			return nil, nil, stream.Usagef("table %s has format-version %d, which cannot be lowered; leave that --table-property out", Name(tbl.Identifier()), has)
		}
		changed, has := maps.Clone(d.Properties), tbl.Properties()
		maps.DeleteFunc(changed, func(key, value string) bool {
			old, found := has[key]
			return key == table.PropertyFormatVersion || found && old == value
		})
		if len(changed) > 0 {
			updates = append(updates, table.NewSetPropertiesUpdate(changed))
		}
		order, err := d.order(tbl.Schema())
		if err != nil || order.IsUnsorted() || sameOrder(order, tbl.SortOrder()) {
			return nil, updates, err
		}
		reqs = []table.Requirement{table.AssertCurrentSchemaID(tbl.Schema().ID), table.AssertDefaultSortOrderID(tbl.SortOrder().OrderID())}
		for _, earlier := range tbl.Metadata().SortOrders() {
			if sameOrder(order, earlier) {
				return reqs, append(updates, table.NewSetDefaultSortOrderUpdate(earlier.OrderID())), nil
			}
		}
		return reqs, append(updates, table.NewAddSortOrderUpdate(&order), table.NewSetDefaultSortOrderUpdate(lastAdded)), nil
	})
}

// SortOrderID is the id that the order of SortBy has in a table: 0 if it is empty, and -1 if it is new to the table.
func (d Definition) SortOrderID(tbl *table.Table) (int, error) {
	order, err := d.order(tbl.Schema())
	if err != nil || order.IsUnsorted() {
		return 0, err
	}
	for _, earlier := range tbl.Metadata().SortOrders() {
		if sameOrder(order, earlier) {
			return earlier.OrderID(), nil
		}
	}
	return lastAdded, nil
}

// lastAdded stands for the id of the schema or sort order that the same commit adds.
const lastAdded = -1

func sameOrder(a, b table.SortOrder) bool {
	return maps.EqualFunc(maps.Collect(a.Fields()), maps.Collect(b.Fields()), func(a, b table.SortField) bool {
		return slices.Equal(a.SourceIDs, b.SourceIDs) && a.Transform.Equals(b.Transform) && a.Direction == b.Direction && a.NullOrder == b.NullOrder
	})
}

// Widen adds the fields of wanted that the table lacks, as optional ones, and promotes types where
// Iceberg allows it. Where it does not, the table's type stands. The ids in wanted do not count.
func (c *Catalog) Widen(ctx context.Context, tbl *table.Table, wanted *iceberg.Schema) (*table.Table, error) {
	return c.change(ctx, tbl, "add columns to table", func(tbl *table.Table) ([]table.Requirement, []table.Update, error) {
		old, lastID := tbl.Schema(), tbl.Metadata().LastColumnID()
		u := union{lastID: lastID}
		fields := u.fields(old.Fields(), wanted.Fields())
		if !u.changed {
			return nil, nil, nil
		}
		schema := iceberg.NewSchemaWithIdentifiers(0, old.IdentifierFieldIDs, fields...)
		for _, earlier := range tbl.Metadata().Schemas() {
			schema.ID = max(schema.ID, earlier.ID+1)
		}
		if err := checkPartitionNames(tbl, schema, lastID); err != nil {
			return nil, nil, err
		}
		return []table.Requirement{table.AssertCurrentSchemaID(old.ID), table.AssertLastAssignedFieldID(lastID)},
			[]table.Update{table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(lastAdded)}, nil
	})
}

// checkPartitionNames refuses a new column with a partition field's name, as Java could not load the table.
func checkPartitionNames(tbl *table.Table, schema *iceberg.Schema, lastID int) error {
	for _, spec := range tbl.Metadata().PartitionSpecs() {
		for _, partition := range spec.Fields() {
			if field, found := schema.FindFieldByName(partition.Name); found && field.ID > lastID {
				return stream.Stopf("the input has a new field %q, which is the name of a partition field of table %s; leave it out with --schema, or rename it with --sql",
					partition.Name, Name(tbl.Identifier()))
			}
		}
	}
	return nil
}

// change commits what plan finds missing, until it finds nothing. That makes a lost reply harmless.
func (c *Catalog) change(ctx context.Context, tbl *table.Table, what string,
	plan func(*table.Table) ([]table.Requirement, []table.Update, error)) (*table.Table, error) {
	id, uuid := tbl.Identifier(), tbl.Metadata().TableUUID()
	backoff := retry.Backoff{What: what + " " + Name(id)}
	for attempt := 0; ; attempt++ {
		reqs, updates, err := plan(tbl)
		if err != nil {
			return nil, err
		}
		if len(updates) == 0 {
			backoff.Recovered()
			return tbl, nil
		}
		changed, err := c.Commit(ctx, tbl, reqs, updates)
		switch {
		case err == nil:
			backoff.Recovered()
			return changed, nil
		case IsConflict(err) && attempt < 3: // the usual lot of a handle that is a commit behind
		case IsConflict(err) || IsOutage(err):
			if err := backoff.Wait(ctx, err); err != nil {
				return nil, err
			}
		default:
			return nil, fmt.Errorf("%s: %w", backoff.What, err)
		}
		if tbl, err = c.Load(ctx, id); err != nil {
			return nil, err
		}
		if tbl.Metadata().TableUUID() != uuid {
			return nil, stream.Stopf("table %s was dropped and created again while it was being written; run the command again to write to the new one", Name(id))
		}
	}
}
