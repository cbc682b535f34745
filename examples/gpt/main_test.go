package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorgems/gorgems/cudaops"
)

const verse = "één, twee, drie; "

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func smallJob(t *testing.T) job {
	dir := t.TempDir()
	j := job{
		config: newConfig(), text: filepath.Join(dir, "text"), folder: filepath.Join(dir, "model"), prompt: "twee",
		steps: 400, every: 150, batch: 4, rate: 0.02, temperature: 0.01, length: 10,
	}
	j.Positions, j.Width, j.Heads, j.Layers = 16, 16, 2, 1
	check(t, os.WriteFile(j.text, []byte(strings.Repeat(verse, 40)), 0o600))
	return j
}

func output(ctx context.Context, t *testing.T, j job) string {
	var out strings.Builder
	j.out = &out
	check(t, j.run(ctx))
	return out.String()
}

func onEachDevice(t *testing.T, test func(*testing.T, job)) {
	for name, gpu := range map[string]bool{"CPU": false, "GPU": true} {
		t.Run(name, func(t *testing.T) {
			if _, _, err := cudaops.Memory(); gpu && err != nil {
				t.Skip("skipped: it needs a GPU")
			}
			j := smallJob(t)
			j.gpu = gpu
			test(t, j)
		})
	}
}

func saved(t *testing.T, j job) []byte {
	file, err := os.ReadFile(filepath.Join(j.folder, weightsFile))
	check(t, err)
	return file
}

func TestItLearnsAndGoesOnAfterAnInterruption(t *testing.T) {
	onEachDevice(t, func(t *testing.T, whole job) {
		const want = "twee, drie; é\n"
		if got := output(t.Context(), t, whole); !strings.Contains(got, "step 400 of 400: loss 0.") || !strings.HasSuffix(got, want) {
			t.Errorf("training printed %q", got)
		}
		j := whole
		j.folder += "2"
		interrupted, interrupt := context.WithCancel(t.Context())
		interrupt()
		if got := output(interrupted, t, j) + output(interrupted, t, j); !strings.Contains(got, "step 2 of 400") || strings.Contains(got, "twee") {
			t.Errorf("two interrupted runs printed %q", got)
		}
		if output(t.Context(), t, j); !bytes.Equal(saved(t, j), saved(t, whole)) {
			t.Error("the resumed run has saved another file")
		}
		j.text, j.gpu, j.Width = "", false, 99
		if got := output(t.Context(), t, j); got != want {
			t.Errorf("the saved model wrote %q", got)
		}
	})
}

func TestAPretrainedModelWritesAsInTransformersAndIsTuned(t *testing.T) {
	var expected struct {
		Prompt            string
		Tokens, Likeliest []int
	}
	check(t, readJSON("testdata/expected.json", &expected))
	onEachDevice(t, func(t *testing.T, j job) {
		j.from = "testdata/pretrained"
		m, err := j.open()
		check(t, err)
		asItIs := j
		asItIs.text, asItIs.prompt, asItIs.temperature, asItIs.length = "", expected.Prompt, 1e-4, 12
		if got := output(t.Context(), t, asItIs); !slices.Equal(m.encode(expected.Prompt), expected.Tokens) || got != m.pairs.Decode(expected.Likeliest)+"\n" {
			t.Errorf("the prompt is %v, and it wrote %q", m.encode(expected.Prompt), got)
		}
		j.prompt, j.length = "één, twee,", 3
		output(t.Context(), t, j)
		j.text, j.from = "", ""
		if got := output(t.Context(), t, j); !strings.HasPrefix(got, "één, twee, d") {
			t.Errorf("the tuned model wrote %q", got)
		}
	})
}

func TestBadInputIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*job){
		"name a file to learn from":       func(j *job) { j.text = "" },
		"needs more than 990":             func(j *job) { j.Positions = 99 },
		"a multiple of its heads":         func(j *job) { j.Heads = 3 },
		"must be above 0":                 func(j *job) { j.batch = 0 },
		configFile:                        func(j *job) { j.from = "testdata" },
		"the prompt has 0 tokens":         func(j *job) { j.prompt = "" },
		"text" + string(os.PathSeparator): func(j *job) { j.folder = filepath.Join(j.text, "model") },
	} {
		j := smallJob(t)
		j.out = new(strings.Builder)
		spoil(&j)
		if err := j.run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
