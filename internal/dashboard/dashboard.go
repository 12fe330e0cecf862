// Package dashboard serves a read-only page about a cluster. The page is plain files in the binary,
// and gets its data from the JSON routes here.
package dashboard

import (
	"context"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	troupev1 "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// A head that is away for longer is reported on the page, which keeps asking.
const headTimeout = 10 * time.Second

//go:embed page
var files embed.FS

// The page makes no markup from data. Should a slip ever do so, this keeps it from running or loading anything.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// New returns the dashboard of the cluster behind control. The page and its data are refused
// unless the query has token=TOKEN: other users and web pages can reach loopback too.
func New(control troupev1.ControlServiceClient, token string) http.Handler {
	page, _ := fs.Sub(files, "page") // It fails only for a malformed name.
	static := http.FileServerFS(page)
	data := api{control}

	private := http.NewServeMux()
	private.Handle("GET /{$}", static)
	private.Handle("GET /api/cluster", route(data.cluster))
	private.Handle("GET /api/group", route(data.group))
	private.Handle("GET /api/actors", route(data.actors))
	private.Handle("GET /api/actor", route(data.actor))
	private.Handle("GET /api/events", route(data.events))

	all := http.NewServeMux()
	all.Handle("GET /assets/", static)
	all.Handle("/", withToken(token, private))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		all.ServeHTTP(w, r)
	})
}

// withToken takes no cookie, because a browser would send that to every other port of the host as well.
func withToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.URL.Query().Get("token")), []byte(token)) != 1 {
			http.Error(w, "The token is missing or wrong. Open the whole URL that `troupe dashboard` printed.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func route[T any](answer func(context.Context, url.Values) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), headTimeout)
		defer cancel()
		value, err := answer(ctx, r.URL.Query())
		if err != nil {
			code := http.StatusBadGateway
			if status.Code(err) == codes.NotFound {
				code = http.StatusNotFound
			}
			http.Error(w, status.Convert(err).Message(), code)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // It fails only if the browser has gone.
	})
}
