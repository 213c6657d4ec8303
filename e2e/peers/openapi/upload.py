"""Answers each request with the fields and files that Werkzeug reads from its body."""

import json

from werkzeug import Request, Response, run_simple


@Request.application
def serve(request: Request) -> Response:
    files = {
        name: [file.filename, file.content_type, file.read().hex()]
        for name, file in request.files.items()
    }
    return Response(json.dumps(request.form.to_dict(flat=False) | files))


run_simple("127.0.0.1", 0, serve)
