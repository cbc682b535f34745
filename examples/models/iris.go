package models

import (
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// GorgoniaFile returns the path of a file in Gorgonia's module. On a machine without the go tool, GORGONIA_DIR names
// a copy of that module.
func GorgoniaFile(name string) (string, error) {
	dir := os.Getenv("GORGONIA_DIR")
	if dir == "" {
		out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "gorgonia.org/gorgonia").Output()
		if err != nil {
			return "", fmt.Errorf("finding Gorgonia's module, as GORGONIA_DIR is not set: %w", err)
		}
		dir = strings.TrimSpace(string(out))
	}
	return filepath.Join(dir, name), nil
}

// iris returns Fisher's iris data, which Gorgonia ships: four measurements and a one-hot class for each flower.
func iris() (features, classes []float32, err error) {
	path, err := GorgoniaFile("examples/iris/iris.csv")
	if err != nil {
		return nil, nil, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	reader := csv.NewReader(strings.NewReader(string(text)))
	reader.FieldsPerRecord = 5
	records, err := reader.ReadAll()
	if err != nil {
		return nil, nil, err
	}
	var species []string
	for _, record := range records[1:] {
		for _, field := range record[:4] {
			v, err := strconv.ParseFloat(field, 32)
			if err != nil {
				return nil, nil, err
			}
			features = append(features, float32(v)/4-1)
		}
		if !slices.Contains(species, record[4]) {
			species = append(species, record[4])
		}
		var oneHot [3]float32
		oneHot[slices.Index(species, record[4])] = 1
		classes = append(classes, oneHot[:]...)
	}
	return features, classes, nil
}
