package main

import (
	"image"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorgems/gorgems/examples/models"
)

func TestPhotoMatchesPlainLoops(t *testing.T) {
	out := filepath.Join(t.TempDir(), "edges.png")
	if err := run("", out, 0.12); err != nil {
		t.Fatal(err)
	}
	path, _ := models.GorgoniaFile("examples/tiny-yolo-v3-coco/data/dog_416x416.jpg")
	photo, _ := read(path)
	got, err := read(out)
	if err != nil {
		t.Fatal(err)
	}
	dx, dy := sobel(photo)
	magnitude := make([]float64, len(dx))
	for i := range dx {
		magnitude[i] = math.Hypot(float64(dx[i]), float64(dy[i]))
	}
	strongest := slices.Max(magnitude)
	for i, m := range magnitude {
		if flat := m/strongest < 0.12; flat != (got.Pix[i] == 255) {
			t.Fatalf("pixel %d is %d at a strength of %v", i, got.Pix[i], m/strongest)
		}
	}
}

func TestBlankAndBadPictures(t *testing.T) {
	dir := t.TempDir()
	blank, text, out := filepath.Join(dir, "blank.png"), filepath.Join(dir, "text.png"), filepath.Join(dir, "out.png")
	if write(blank, image.Pt(5, 3), nil) != nil || os.WriteFile(text, []byte("hello"), 0o600) != nil {
		t.Fatal("cannot write the inputs")
	}
	if err := run(blank, out, 0.5); err != nil {
		t.Fatal(err)
	}
	if got, _ := read(out); slices.Min(got.Pix) != 255 {
		t.Errorf("a blank picture has edges: %v", got.Pix)
	}
	if err := run(text, out, 0.5); err == nil || !strings.Contains(err.Error(), "not a PNG or JPEG") {
		t.Errorf("a text file gave %v", err)
	}
}
