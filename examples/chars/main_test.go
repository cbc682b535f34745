package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorgems/gorgems/cudaops"
)

const verse = "één, twee, drie; "

func smallJob(t *testing.T, text string) job {
	dir := t.TempDir()
	j := job{Sizes: Sizes{8, 16, 2, 1}, text: filepath.Join(dir, "text"), weights: filepath.Join(dir, "weights"), prompt: "twee", steps: 200, length: 30}
	if err := os.WriteFile(j.text, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return j
}

func output(ctx context.Context, t *testing.T, j job) string {
	var out strings.Builder
	if err := j.run(ctx, &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestItLearnsSavesLoadsAndSamples(t *testing.T) {
	for name, gpu := range map[string]bool{"CPU": false, "GPU": true} {
		t.Run(name, func(t *testing.T) {
			if _, _, err := cudaops.Memory(); gpu && err != nil {
				t.Skip("skipped: it needs a GPU")
			}
			const want = "twee, drie; één, twee, drie; één, \n"
			j := smallJob(t, strings.Repeat(verse, 20))
			j.gpu = gpu
			if got := output(t.Context(), t, j); !strings.Contains(got, "step 200 of 200: loss 0.") || !strings.HasSuffix(got, want) {
				t.Errorf("training printed %q", got)
			}
			interrupted, interrupt := context.WithCancel(t.Context())
			interrupt()
			output(interrupted, t, j)
			j.text, j.gpu = "", false
			if got := output(t.Context(), t, j); got != want {
				t.Errorf("the saved model wrote %q", got)
			}
		})
	}
}

func TestAModelFileOfVersion1Opens(t *testing.T) {
	j := job{weights: filepath.Join("testdata", "version1.gob"), prompt: "twee", length: 30}
	if got := output(t.Context(), t, j); got != "twee, drie; één, twee, drie; één, \n" {
		t.Errorf("it wrote %q", got)
	}
}

func TestBadInputIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*job){
		"name a file to learn from":   func(j *job) { j.text = "" },
		"does not hold a model":       func(j *job) { j.weights = j.text },
		"more than 99 characters":     func(j *job) { j.Context = 99 },
		"at least 2 for each head":    func(j *job) { j.Heads = 3 },
		"'z' is not in the text":      func(j *job) { j.prompt = "z" },
		filepath.Join("nowhere", "w"): func(j *job) { j.weights = filepath.Join(j.weights, "nowhere", "w") },
	} {
		j := smallJob(t, verse)
		spoil(&j)
		if err := j.run(t.Context(), new(strings.Builder)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
