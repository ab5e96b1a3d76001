"""A receiver of OTLP over HTTP, which reads OpenTelemetry's own protobuf messages."""

import secrets
from contextlib import contextmanager
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.web import web_server

CALLERS_SPAN = "00f067aa0ba902b7"


def new_traceparent():
    trace_id = secrets.token_hex(16)
    return trace_id, {"traceparent": f"00-{trace_id}-{CALLERS_SPAN}-01"}


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


def _spans(received):
    for request in list(received):
        assert request.path == "/v1/traces"
        for of_resource in ExportTraceServiceRequest.FromString(request.body).resource_spans:
            for span in (span for scope in of_resource.scope_spans for span in scope.spans):
                yield SimpleNamespace(
                    name=span.name,
                    trace=span.trace_id.hex(),
                    id=span.span_id.hex(),
                    parent=span.parent_span_id.hex(),
                    links=[link.trace_id.hex() for link in span.links],
                    service=_values(of_resource.resource.attributes)["service.name"],
                    attributes=_values(span.attributes),
                    start=span.start_time_unix_nano,
                )


@contextmanager
def otlp_receiver():
    with web_server() as server:
        server.variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
            "OTEL_BSP_SCHEDULE_DELAY": "100",
        }
        server.spans = lambda: sorted(_spans(server.received), key=lambda span: span.start)
        yield server


def paths_in(receiver, trace_id):
    """For each span, the names from the caller's span down to it, or None if one is missing."""
    spans = {span.id: span for span in receiver.spans() if span.trace == trace_id}

    def path(span):
        if span.parent == CALLERS_SPAN:
            return span.name
        above = span.parent in spans and path(spans[span.parent])
        return f"{above} > {span.name}" if above else None

    return [path(span) for span in spans.values()]
