package checkpoint

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorgems/gorgems/internal/errs"
)

// archive is an open file, or all shards of an index.
type archive struct {
	files    []*os.File
	tensors  map[string]*stored
	metadata map[string]string
}

const (
	fileSuffix  = ".safetensors"
	indexSuffix = ".safetensors.index.json"
)

func open(path string) (*archive, error) {
	a := &archive{tensors: map[string]*stored{}, metadata: map[string]string{}}
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		path, err = findIn(path)
	}
	switch {
	case err != nil:
	case strings.HasSuffix(path, ".index.json"):
		err = a.addShards(path)
	default:
		a.tensors, err = a.addFile(path)
	}
	if err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func (a *archive) close() {
	for _, file := range a.files {
		file.Close()
	}
}

// findIn looks for the names that transformers and timm give, and then for the only index or file.
func findIn(folder string) (string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return "", err
	}
	ending := func(suffixes ...string) (names []string) {
		for _, e := range entries {
			if !strings.HasPrefix(e.Name(), ".") && slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(e.Name(), s) }) {
				names = append(names, e.Name())
			}
		}
		return names
	}
	indices, files := ending(indexSuffix), ending(fileSuffix)
	switch pickles := ending(".bin", ".pt", ".pth", ".ckpt"); {
	case slices.Contains(files, "model"+fileSuffix):
		return filepath.Join(folder, "model"+fileSuffix), nil
	case slices.Contains(indices, "model"+indexSuffix):
		return filepath.Join(folder, "model"+indexSuffix), nil
	case len(indices) == 1 || len(indices) == 0 && len(files) == 1:
		return filepath.Join(folder, slices.Concat(indices, files)[0]), nil
	case len(indices)+len(files) > 0:
		return "", errs.New(errs.ErrArgument, "%s has several safetensors files: name one of %.300s", folder, strings.Join(slices.Concat(indices, files), ", "))
	case len(pickles) > 0:
		return "", errs.New(errs.ErrArgument, "%s has no safetensors file, and %s would be a pickle: convert it", folder, pickles[0])
	}
	return "", errs.New(errs.ErrArgument, "%s has no safetensors file", folder)
}

// sizeOf refuses what is not a plain file, since opening a pipe may wait for ever.
func sizeOf(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, errs.New(errs.ErrArgument, "%s is not a plain file", path)
	}
	return info.Size(), nil
}

// addFile takes a file's metadata, and returns its tensors.
func (a *archive) addFile(path string) (map[string]*stored, error) {
	if _, err := sizeOf(path); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	a.files = append(a.files, file)
	info, err := file.Stat() // since a Save may have replaced it meanwhile
	if err != nil {
		return nil, err
	}
	tensors, metadata, err := readHeader(file, info.Size())
	maps.Copy(a.metadata, metadata)
	return tensors, errs.In(path, err)
}

func (a *archive) addShards(index string) error {
	shardOf, err := readIndex(index)
	if err != nil {
		return err
	}
	shards := map[string]map[string]*stored{}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		shard := shardOf[name]
		if !filepath.IsLocal(shard) {
			return errs.New(errs.ErrArgument, "%s: the shard %q is outside its folder", index, shard)
		}
		if shards[shard] == nil {
			if shards[shard], err = a.addFile(filepath.Join(filepath.Dir(index), shard)); err != nil {
				return err
			}
		}
		if a.tensors[name] = shards[shard][name]; a.tensors[name] == nil {
			return errs.New(errs.ErrArgument, "%s: the shard %q lacks %q", index, shard, name)
		}
	}
	return nil
}

func readIndex(path string) (shardOf map[string]string, err error) {
	size, err := sizeOf(path)
	if err != nil {
		return nil, err
	}
	if size > mostHeaderBytes {
		return nil, errs.New(errs.ErrArgument, "%s: the index has %d bytes, and the limit is %d", path, size, mostHeaderBytes)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var index struct {
		ShardOf map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &index); err != nil || len(index.ShardOf) == 0 {
		return nil, errs.New(errs.ErrArgument, "%s is not an index with a weight_map: it starts with %.60q", path, text)
	}
	return index.ShardOf, nil
}
