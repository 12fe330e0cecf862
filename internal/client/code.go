package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/troupe-runtime/troupe/internal/limits"
	troupev1 "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// shipments remembers code that was shipped, so that a head that has lost it can have it again.
type shipments struct {
	mu     sync.Mutex
	byHash map[string]*shipment
}

type shipment struct {
	content *io.SectionReader
	turn    chan struct{} // held during an upload, so that concurrent spawns upload once
	present bool          // guarded by turn
}

// Ship makes sure that the head has the first size bytes of content, and returns their hash.
// Content must stay readable until the client is closed.
func (c *Client) Ship(ctx context.Context, content io.ReaderAt, size int64) (hash string, err error) {
	section := io.NewSectionReader(content, 0, size)
	if hash, err = hashOf(section); err != nil {
		return "", err
	}
	return hash, c.ship(ctx, hash, section)
}

// ShipOnce is like [Client.Ship] for data that is not worth keeping in memory. Agents that use it keep it.
func (c *Client) ShipOnce(ctx context.Context, data []byte) (hash string, err error) {
	section := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	if hash, err = hashOf(section); err != nil {
		return "", err
	}
	return hash, c.uploadIfMissing(ctx, hash, section)
}

// ShipExecutable ships the running program.
func (c *Client) ShipExecutable(ctx context.Context) (*troupev1.Executable, error) {
	self, err := ownExecutable()
	if err != nil {
		return nil, fmt.Errorf("cannot read this program in order to ship it: %w", err)
	}
	if err := c.ship(ctx, self.hash, self.content); err != nil {
		return nil, err
	}
	return &troupev1.Executable{Hash: self.hash, Os: runtime.GOOS, Arch: runtime.GOARCH}, nil
}

type executable struct {
	hash    string
	content *io.SectionReader
}

// ownExecutable keeps the file open for good, so that a rebuild cannot change what is shipped.
var ownExecutable = sync.OnceValues(func() (executable, error) {
	path, err := executablePath()
	if err != nil {
		return executable{}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return executable{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return executable{}, err
	}
	content := io.NewSectionReader(file, 0, info.Size())
	hash, err := hashOf(content)
	return executable{hash, content}, err
})

func executablePath() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // It still opens after the file was replaced or deleted.
	}
	return os.Executable()
}

func hashOf(content *io.SectionReader) (string, error) {
	if content.Size() > limits.CodeBytes {
		return "", fmt.Errorf("cannot ship %s: the limit is %s", humanize.IBytes(uint64(content.Size())), humanize.IBytes(limits.CodeBytes))
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(content, 0, content.Size())); err != nil {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func (c *Client) ship(ctx context.Context, hash string, content *io.SectionReader) error {
	c.code.mu.Lock()
	s := c.code.byHash[hash]
	if s == nil {
		s = &shipment{content: content, turn: make(chan struct{}, 1)}
		c.code.byHash[hash] = s
	}
	c.code.mu.Unlock()

	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return Interrupted(ctx)
	}
	if s.present {
		return nil
	}
	err := c.uploadIfMissing(ctx, hash, s.content)
	s.present = err == nil
	return err
}

func (c *Client) shipAgain(hash string) {
	c.code.mu.Lock()
	s := c.code.byHash[hash]
	c.code.mu.Unlock()
	if s == nil {
		return
	}
	if err := c.uploadIfMissing(c.ctx, hash, s.content); err != nil && c.ctx.Err() == nil {
		c.Notef("cannot ship code that the head has lost: %v", err)
	}
}

func (c *Client) uploadIfMissing(ctx context.Context, hash string, content *io.SectionReader) error {
	answer, err := c.Control.HasCode(ctx, &troupev1.HasCodeRequest{Hash: hash})
	if err != nil || answer.Present {
		return err
	}
	return explain(ctx, c.conn.Retry(ctx, func() error {
		return c.upload(ctx, hash, io.NewSectionReader(content, 0, content.Size()))
	}))
}

func (c *Client) upload(ctx context.Context, hash string, content io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Control.PutCode(ctx)
	if err != nil {
		return err
	}
	for {
		piece := make([]byte, limits.PieceBytes) // gRPC may still be reading the last one.
		n, err := io.ReadFull(content, piece)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		// A failed Send means a broken stream, which CloseAndRecv explains.
		if n == 0 || stream.Send(&troupev1.PutCodeRequest{Data: piece[:n]}) != nil {
			break
		}
	}
	answer, err := stream.CloseAndRecv()
	if err == nil && answer.Hash != hash {
		return errors.New("the code changed while it was being shipped")
	}
	return err
}
