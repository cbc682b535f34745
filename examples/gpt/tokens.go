package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/pkoukk/tiktoken-go"
)

// tokenizer is GPT-2's byte-pair encoding. The zero value has a token for each byte.
type tokenizer struct {
	pairs *tiktoken.Tiktoken
	size  int
	// described is the file that it is from.
	described []byte
}

// pieces is how GPT-2 cuts a text before it joins pairs.
const pieces = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

// readTokenizer takes the vocabulary of a tokenizer.json, if there is one.
func (t *tokenizer) readTokenizer(path string) (err error) {
	if t.described, err = os.ReadFile(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var file struct {
		Model struct{ Vocab map[string]int }
	}
	if err = errors.Join(err, json.Unmarshal(t.described, &file)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	ranks, bytes := map[string]int{}, bytesOfLetters()
	for token, id := range file.Model.Vocab {
		var text []byte
		for _, letter := range token {
			text = append(text, bytes[letter])
		}
		ranks[string(text)], t.size = id, max(t.size, id+1)
	}
	for _, b := range bytes {
		if _, has := ranks[string([]byte{b})]; !has {
			return fmt.Errorf("%s is not of GPT-2's kind: it lacks the byte %d", path, b)
		}
	}
	core, err := tiktoken.NewCoreBPE(ranks, nil, pieces)
	t.pairs = tiktoken.NewTiktoken(core, nil, nil)
	return err
}

// bytesOfLetters undoes a vocabulary's spelling, in which the bytes that do not print are the letters from 256 on.
func bytesOfLetters() map[rune]byte {
	bytes, standIn := map[rune]byte{}, rune(256)
	for b := range rune(256) {
		if b > ' ' && b < 0x7f || b > 0xa0 && b != 0xad {
			bytes[b] = byte(b)
		} else {
			bytes[standIn], standIn = byte(b), standIn+1
		}
	}
	return bytes
}

func (t *tokenizer) encode(text string) (tokens []int) {
	if t.pairs != nil {
		return t.pairs.EncodeOrdinary(text)
	}
	for _, b := range []byte(text) {
		tokens = append(tokens, int(b))
	}
	return tokens
}

func (t *tokenizer) decode(token int) string {
	if t.pairs != nil {
		return t.pairs.Decode([]int{token})
	}
	return string([]byte{byte(token)})
}
