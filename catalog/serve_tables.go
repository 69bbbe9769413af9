package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	icecat "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/zeebo/xxh3"

	"github.com/ingest-dev/ingest/storage"
)

// confine keeps clients from having the server read, write or purge files outside the warehouse.
func (s *server) confine(locations ...string) error {
	for _, location := range locations {
		if !inside(location, s.warehouse) || slices.Contains(strings.Split(location, "/"), "..") {
			return fmt.Errorf("%w: %s is not inside the warehouse, %s", errForbidden, location, s.warehouse)
		}
	}
	return nil
}

// accept publishes a client's change. A table that another program put outside the warehouse may stay there.
func (s *server) accept(r request, base version, next table.Metadata) (version, error) {
	if base.metadata == nil || next.Location() != base.metadata.Location() || metadataFolder(next) != metadataFolder(base.metadata) {
		if err := s.confine(next.Location(), metadataFolder(next)); err != nil {
			return version{}, err
		}
	}
	return s.publish(r.ctx, r.id, base, next)
}

func etagOf(v version) string { return fmt.Sprintf(`"%x"`, xxh3.HashString128(v.location).Bytes()) }

func (r request) answer(v version, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	if v.location != "" {
		r.reply.Set("ETag", etagOf(v))
	}
	return struct {
		Location string            `json:"metadata-location,omitempty"`
		Metadata table.Metadata    `json:"metadata"`
		Config   map[string]string `json:"config"`
	}{v.location, v.metadata, map[string]string{}}, nil
}

func (s *server) getTables(r request) (any, error) {
	if _, err := s.properties(r); err != nil {
		return nil, err
	}
	ids, err := s.tables(r.ctx)
	reply := tablesReply{[]tableName{}}
	for _, id := range ids {
		if name := nameOf(id); slices.Equal(name.Namespace, r.namespace) {
			reply.Identifiers = append(reply.Identifiers, name)
		}
	}
	return reply, err
}

func (s *server) getTable(r request) (any, error) {
	latest, err := s.load(r.ctx, r.id)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Name(r.id), err)
	}
	if r.Header.Get("If-None-Match") == etagOf(latest) {
		return nil, errNotModified
	}
	return r.answer(latest, nil)
}

func (s *server) headTable(r request) (any, error) {
	_, err := s.pointer(r.ctx, r.id)
	return nil, err
}

func (s *server) postTable(r request) (any, error) {
	var create createRequest
	if err := r.decode(&create); err != nil {
		return nil, err
	}
	r.id = tableName{r.namespace, create.Name}.identifier()
	if err := checkServedName(r.id); err != nil {
		return nil, err
	}
	if create.Schema == nil {
		return nil, invalid{errors.New("a new table needs a schema")}
	}
	metadata, err := s.stage(r.ctx, r.id, create)
	if err == nil {
		err = s.makeFolders(metadata)
	}
	if err != nil || create.Stage {
		return r.answer(version{metadata: metadata}, err)
	}
	return r.answer(s.accept(r, version{}, metadata))
}

// makeFolders readies a new table's place on disk, since DuckDB writes there without making any.
func (s *server) makeFolders(metadata table.Metadata) error {
	folders := []string{metadataFolder(metadata), metadata.Location() + "/data"}
	if err := s.confine(folders...); err != nil || storage.IsS3(s.warehouse) {
		return err
	}
	return errors.Join(storage.MakeDir(storage.LocalPath(folders[0])), storage.MakeDir(storage.LocalPath(folders[1])))
}

func (s *server) postCommit(r request) (any, error) {
	var commit commitRequest
	if err := r.decode(&commit); err != nil {
		return nil, err
	}
	return r.answer(s.commitFor(r, commit))
}

// postTransaction takes the form in which DuckDB sends the commits of single tables.
func (s *server) postTransaction(r request) (any, error) {
	var transaction struct {
		Changes []commitRequest `json:"table-changes"`
	}
	if err := r.decode(&transaction); err != nil {
		return nil, err
	}
	if len(transaction.Changes) != 1 {
		return nil, invalid{errors.New("this catalog commits one table at a time")}
	}
	r.id = transaction.Changes[0].Identifier.identifier()
	if err := checkServedName(r.id); err != nil {
		return nil, err
	}
	_, err := s.commitFor(r, transaction.Changes[0])
	return nil, err
}

// commitFor checks the requirements afresh after each commit that slips in between, as if this one had come later.
func (s *server) commitFor(r request, commit commitRequest) (version, error) {
	if requires(commit.Requirements, table.AssertCreate()) {
		return s.commitStaged(r, commit)
	}
	for attempt := 1; ; attempt++ {
		base, err := s.load(r.ctx, r.id)
		if err != nil {
			return version{}, err
		}
		next, err := commit.apply(base)
		if err != nil {
			return version{}, err
		}
		if latest, err := s.accept(r, base, next); !errors.Is(err, errMoved) || attempt == 5 {
			return latest, err
		}
	}
}

// commitStaged builds a table from nothing, so that its specs and schemas keep the ids that the client's files use.
func (s *server) commitStaged(r request, commit commitRequest) (version, error) {
	if _, err := s.LoadNamespaceProperties(r.ctx, icecat.NamespaceFromIdent(r.id)); err != nil {
		return version{}, err
	}
	metadata, err := buildMetadata(commit.Updates)
	if err != nil {
		return version{}, invalid{err}
	}
	made, err := s.accept(r, version{}, metadata)
	if errors.Is(err, icecat.ErrTableAlreadyExists) {
		err = conflict(err)
	}
	return made, err
}

func buildMetadata(updates []table.Update) (table.Metadata, error) {
	format := struct {
		Version int `json:"format-version"`
	}{table.DefaultFormatVersion}
	if i := slices.IndexFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateUpgradeFormatVersion }); i >= 0 {
		content, err := json.Marshal(updates[i]) // its type is not exported
		if err := errors.Join(err, json.Unmarshal(content, &format)); err != nil {
			return nil, err
		}
	}
	builder, err := table.NewMetadataBuilder(format.Version)
	if err != nil {
		return nil, err
	}
	for _, update := range updates {
		err := update.Apply(builder)
		if err == nil && update.Action() == table.UpdateAddSchema && builder.CurrentSchema() == nil {
			err = builder.SetCurrentSchemaID(lastAdded) // DuckDB adds the spec before it says so
		}
		if err != nil {
			return nil, err
		}
	}
	return builder.Build()
}

func (s *server) postRegister(r request) (any, error) {
	var register struct {
		Name      string `json:"name"`
		Location  string `json:"metadata-location"`
		Overwrite bool   `json:"overwrite"`
	}
	if err := r.decode(&register); err != nil {
		return nil, err
	}
	id := tableName{r.namespace, register.Name}.identifier()
	_, err := s.LoadNamespaceProperties(r.ctx, r.namespace)
	if err := errors.Join(err, checkServedName(id), s.confine(register.Location)); err != nil {
		return nil, err
	}
	found, err := s.read(r.ctx, register.Location)
	if err != nil {
		return nil, invalid{err}
	}
	if err := s.confine(found.metadata.Location(), metadataFolder(found.metadata)); err != nil {
		return nil, err
	}
	var present string
	if register.Overwrite {
		if present, err = s.pointer(r.ctx, id); err != nil && !errors.Is(err, ErrNoSuchTable) {
			return nil, err
		}
	}
	return r.answer(found, s.swap(r.ctx, id, present, found.location))
}

func (s *server) postRename(r request) (any, error) {
	var rename struct{ Source, Destination tableName }
	if err := r.decode(&rename); err != nil {
		return nil, err
	}
	from, to := rename.Source.identifier(), rename.Destination.identifier()
	if err := errors.Join(checkServedName(from), checkServedName(to)); err != nil {
		return nil, err
	}
	s.seen.forget(from)
	return nil, s.rename(r.ctx, from, to)
}

func (s *server) deleteTable(r request) (any, error) {
	defer s.seen.forget(r.id)
	if !strings.EqualFold(r.URL.Query().Get("purgeRequested"), "true") {
		return nil, s.DropTable(r.ctx, r.id)
	}
	last, err := s.load(r.ctx, r.id)
	if err != nil {
		return nil, err
	}
	folder := last.metadata.Location()
	if err := s.checkPurge(r, folder); err != nil {
		return nil, err
	}
	if err := s.DropTable(r.ctx, r.id); err != nil || !last.metadata.Properties().GetBool("gc.enabled", true) {
		return nil, err
	}
	files := s.store.FS(r.ctx)
	return nil, files.WalkDir(folder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return files.Remove(name)
	})
}

// checkPurge makes sure that a folder is the table's alone.
func (s *server) checkPurge(r request, folder string) error {
	entries, err := s.entries(r.ctx)
	if err := errors.Join(err, s.confine(folder)); err != nil {
		return err
	}
	for _, other := range entries {
		home, _, _ := strings.Cut(strings.TrimPrefix(other.location, s.warehouse), "/metadata/")
		if !slices.Equal(other.id, r.id) && (inside(other.location, folder) || inside(folder, s.warehouse+home)) {
			return fmt.Errorf("%w: table %s shares the folder %s; drop without purging", errForbidden, Name(other.id), folder)
		}
	}
	return nil
}
