package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"gorgonia.org/tensor"

	"github.com/gorgems/gorgems/ops/checkpoint"
)

// A run's folder is laid out as transformers' are, so that it can be opened there too.
const configFile, tokenizerFile, weightsFile = "config.json", "tokenizer.json", "model.safetensors"

// open returns the saved model, or else the pretrained one, or else a new one.
func (j *job) open() (m *model, err error) {
	m = &model{config: j.config, tensors: map[string]*tensor.Dense{}, random: rand.New(rand.NewPCG(1, 2)), source: j.from}
	if _, err := os.Stat(filepath.Join(j.folder, weightsFile)); !errors.Is(err, fs.ErrNotExist) {
		m.source = j.folder
	}
	switch {
	case m.source != "":
		err = errors.Join(readJSON(filepath.Join(m.source, configFile), &m.config), m.readTokenizer(filepath.Join(m.source, tokenizerFile)))
	case j.text == "":
		err = fmt.Errorf("there is no model in %s yet: name a file to learn from with -text", j.folder)
	}
	if err == nil && (m.pairs == nil && m.Symbols != 256 || m.size > m.Symbols) {
		err = fmt.Errorf("%s needs a %s for its %d symbols", m.source, tokenizerFile, m.Symbols)
	}
	if err == nil {
		err = m.check()
	}
	return m, err
}

func readJSON[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// load gives a network the weights of the model's source, once.
func (n *network) load(opts ...checkpoint.Option) (metadata map[string]string, err error) {
	if n.source != "" {
		plain := checkpoint.Rename(func(name string) string { return strings.TrimPrefix(name, "transformer.") })
		metadata, err = checkpoint.Load(n.source, n.weights, append(opts, plain)...)
		n.source = ""
	}
	return metadata, err
}

// describe writes all of a new run's folder but its weights.
func (m *model) describe(folder string) error {
	text, err := json.Marshal(m.config)
	if err = errors.Join(err, os.MkdirAll(folder, 0o777)); err == nil && m.pairs != nil {
		err = os.WriteFile(filepath.Join(folder, tokenizerFile), m.described, 0o666)
	}
	return errors.Join(err, os.WriteFile(filepath.Join(folder, configFile), text, 0o666))
}
