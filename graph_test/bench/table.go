package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// table has the rows of the section that is running, after their header.
var table [][]string

func header(columns ...string) {
	table = [][]string{columns}
	fmt.Printf("| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func row(cells ...string) {
	table = append(table, cells)
	fmt.Printf("| %s |\n", strings.Join(cells, " | "))
}

// saveTable does nothing without a folder.
func saveTable(folder, name string) error {
	if folder == "" {
		return nil
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(folder, name))
	if err != nil {
		return err
	}
	return errors.Join(csv.NewWriter(file).WriteAll(table), file.Close())
}

func us(t float64) string {
	if t < 100 {
		return fmt.Sprintf("%.3g", t)
	}
	return fmt.Sprintf("%.0f", t)
}

func ratio(r float64) string { return fmt.Sprintf("%.2f×", r) }
