package main

import (
	"bytes"
	"fmt"
	"image"
	"image/draw"
	_ "image/jpeg"
	"image/png"
	"os"
)

const maxPixels = 1 << 28

// read returns a photo in grey, with white behind whatever is transparent.
func read(path string) (*image.Gray, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s is not a PNG or JPEG: %w", path, err)
	}
	if size.Width < 2 || size.Height < 2 || size.Width > maxPixels/size.Height {
		return nil, fmt.Errorf("%s is %d×%d pixels, which is too small or too large", path, size.Width, size.Height)
	}
	photo, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	grey := image.NewGray(image.Rect(0, 0, size.Width, size.Height))
	draw.Draw(grey, grey.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(grey, grey.Rect, photo, photo.Bounds().Min, draw.Over)
	return grey, nil
}

// sobel returns the horizontal and vertical gradients, row by row.
func sobel(photo *image.Gray) (dx, dy []float32) {
	w, h := photo.Rect.Dx(), photo.Rect.Dy()
	at := func(x, y int) float32 { return float32(photo.GrayAt(min(max(x, 0), w-1), min(max(y, 0), h-1)).Y) }
	for y := range h {
		for x := range w {
			dx = append(dx, at(x+1, y-1)+2*at(x+1, y)+at(x+1, y+1)-at(x-1, y-1)-2*at(x-1, y)-at(x-1, y+1))
			dy = append(dy, at(x-1, y+1)+2*at(x, y+1)+at(x+1, y+1)-at(x-1, y-1)-2*at(x, y-1)-at(x+1, y-1))
		}
	}
	return dx, dy
}

// write draws the edges in black on white.
func write(path string, size image.Point, flat []bool) error {
	picture := image.NewGray(image.Rectangle{Max: size})
	for i, isFlat := range flat {
		if isFlat {
			picture.Pix[i] = 255
		}
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o644)
}
