"""Answers each request with what openapi-core reads from it by the given document, in gzip."""

import gzip
import json
import sys

from openapi_core import OpenAPI
from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest
from werkzeug import Request, Response, run_simple

api = OpenAPI.from_file_path(sys.argv[1])


@Request.application
def serve(request: Request) -> Response:
    wrapped = WerkzeugOpenAPIRequest(request)
    # openapi-core looks a label or matrix value up under its name as a URI template has it.
    segment = request.path.rpartition("/")[2]
    wrapped.parameters.path = dict.fromkeys(["p", ".p", ".p*", ";p", ";p*"], segment)
    read = api.unmarshal_request(wrapped)
    errors = [f"{error}: {error.__cause__}" for error in read.errors]
    values = {**read.parameters.path, **read.parameters.query, **(read.body or {})}
    return Response(
        gzip.compress(json.dumps(errors or values, ensure_ascii=False).encode("utf-16")),
        status=400 if errors else 200,
        content_type="application/json; charset=utf-16",
        headers={"content-encoding": "gzip"},
    )


run_simple("127.0.0.1", 0, serve)
