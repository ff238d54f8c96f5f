"""A mutating webhook on loopback that adds a proxy container to each pod, as a service mesh does."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dashboard.demo import manifests as m

LABEL = {"example.com/inject": "enabled"}  # Of the namespaces that want it.
SIDECAR = {
    "name": "mesh-proxy",
    "image": "registry.example/mesh-proxy:1",
    "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "200m", "memory": "256Mi"}},
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
}


class Injector(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.identity.certificate, plane.identity.key)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        webhook = {
            "name": "inject.mesh.example",
            "clientConfig": {
                "url": f"https://127.0.0.1:{self.server_port}",
                "caBundle": base64.b64encode(plane.authority.read_bytes()).decode(),
            },
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
            "namespaceSelector": {"matchLabels": LABEL},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        kind = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
        plane.api.create(m.manifest(*kind, "injector", webhooks=[webhook]))

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": SIDECAR}]).encode()
        response = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
        review["response"] = response | {"uid": review.pop("request")["uid"]}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
