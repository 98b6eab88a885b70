package stop

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientspdy "k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// tunnel makes one SPDY connection to a pod, for exec or port-forward. Unlike client-go's, it ends with the request's
// context, keeps the API server's Status when refused, and reaches only the very pod that was meant.
//
// These subresources take a name and no UID. But the node picks the container when the connection is upgraded, and does
// nothing to it until a stream is opened. So the UID is checked in between.
type tunnel struct {
	target *target

	conn net.Conn
	open bool  // The connection was made and the pod confirmed.
	err  error // Why not.
}

func (t *tunnel) upgrader() clientspdy.Upgrader { return clientspdy.NewUpgraderForStreaming(t) }

// cause undoes client-go's flattening of the tunnel's error into text.
func (t *tunnel) cause(err error) error { return cmp.Or(t.err, err) }

// RoundTrip implements [httpstream.UpgradeRoundTripper].
func (t *tunnel) RoundTrip(request *http.Request) (response *http.Response, err error) {
	defer func() { t.open, t.err = err == nil, err }()
	ctx := request.Context()
	var raw net.Conn
	request = request.Clone(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { raw = info.Conn },
	}))
	request.Header.Set(httpstream.HeaderConnection, httpstream.HeaderUpgrade)
	request.Header.Set(httpstream.HeaderUpgrade, spdy.HeaderSpdy31)
	if response, err = t.target.api.upgrades.RoundTrip(request); err != nil {
		return nil, err
	}
	body := response.Body
	if response.StatusCode != http.StatusSwitchingProtocols || raw == nil {
		defer body.Close()
		return nil, refusedUpgrade(response)
	}
	context.AfterFunc(ctx, func() { _ = body.Close() })
	if err := t.target.confirm(ctx); err != nil {
		return nil, errors.Join(err, body.Close())
	}
	t.conn, response.Body = upgraded{Conn: raw, body: body}, http.NoBody
	return response, nil
}

// NewConnection implements [httpstream.UpgradeRoundTripper].
func (t *tunnel) NewConnection(*http.Response) (httpstream.Connection, error) {
	return spdy.NewClientConnection(t.conn)
}

// upgraded reads through the response's body, which holds what net/http had already buffered.
type upgraded struct {
	net.Conn
	body io.Reader
}

func (u upgraded) Read(p []byte) (int, error) { return u.body.Read(p) }

// Close hides the error of a connection that the context has closed first. The SPDY library would keep a goroutine
// waiting to report it.
func (u upgraded) Close() error {
	_ = u.Conn.Close()
	return nil
}

func refusedUpgrade(response *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	var status metav1.Status
	if json.Unmarshal(text, &status) == nil && status.Status == metav1.StatusFailure {
		return &apierrors.StatusError{ErrStatus: status}
	}
	return fmt.Errorf("connecting to the pod: %s: %s", response.Status, text)
}
