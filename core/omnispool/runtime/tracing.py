"""Tracing with OpenTelemetry. It is off unless the standard OTEL_* variables name an endpoint."""

import hashlib
import os
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import Link, Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from omnispool import __version__
from omnispool.errors import Code, OmnispoolError, SetupError

# The W3C headers `traceparent` and perhaps `tracestate`, as stored in Postgres and passed to vLLM.
TraceHeaders = dict[str, str]

tracer = trace.get_tracer("omnispool", __version__)

_PROPAGATOR = TraceContextTextMapPropagator()
_FLUSH_MILLISECONDS = 2000
_chosen_span_id: ContextVar[int | None] = ContextVar("chosen_span_id", default=None)


class _Ids(RandomIdGenerator):
    def generate_span_id(self) -> int:
        return _chosen_span_id.get() or random.getrandbits(64) or 1


def _variable(name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(
        f"OTEL_EXPORTER_OTLP_{name}"
    )


def otlp_protocol() -> str:
    """Returns the protocol in which spans are sent."""
    return _variable("PROTOCOL") or "http/protobuf"


def otlp_endpoint() -> str | None:
    """Returns where spans are sent, or None if tracing is off."""
    is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    endpoint = _variable("ENDPOINT")
    if is_disabled or os.environ.get("OTEL_TRACES_EXPORTER") == "none" or not endpoint:
        return None
    is_whole = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or otlp_protocol() == "grpc"
    return endpoint if is_whole else f"{endpoint.removesuffix('/')}/v1/traces"


def configure_tracing(component: str) -> None:
    """Starts sending this process's spans. That takes a thread, so call it after any fork."""
    if otlp_endpoint() is None:
        return
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    ours = {"service.name": f"omnispool-{component}", "service.version": __version__}
    resource = Resource.create(ours).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, id_generator=_Ids())
    provider.add_span_processor(BatchSpanProcessor(_exporter()))
    trace.set_tracer_provider(provider)


def _exporter() -> Any:
    if otlp_protocol() == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    if otlp_protocol() == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter()
    message = f"OTEL_EXPORTER_OTLP_PROTOCOL may be http/protobuf or grpc, not {otlp_protocol()!r}."
    raise SetupError(message)


def flush_spans() -> None:
    """Sends the spans that have ended, for a process that is about to exit without cleaning up."""
    if flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        flush(_FLUSH_MILLISECONDS)


def headers_of(span: Span | None = None) -> TraceHeaders | None:
    """Returns the headers that continue the trace from this span or the current one, if any."""
    headers: TraceHeaders = {}
    _PROPAGATOR.inject(headers, trace.set_span_in_context(span) if span else None)
    return headers or None


def context_of(headers: TraceHeaders | None) -> Context:
    """Returns a context whose spans continue the headers' trace, or begin a new one."""
    return _PROPAGATOR.extract(headers or {}, Context())


def new_trace(name: str, cause: TraceHeaders | None, **attributes: str) -> TraceHeaders | None:
    """Begins a new trace that links to the span `cause`, instead of being a child of that span.

    One ingestion may cause a million jobs, which would be far too many for a single trace.
    """
    links = [Link(trace.get_current_span(context_of(cause)).get_span_context())] if cause else []
    span = tracer.start_span(name, Context(), SpanKind.PRODUCER, _named(attributes), links)
    span.end()
    return headers_of(span)


def start_attempt(
    of_job: TraceHeaders | None, lease: str, start_ns: int | None = None, **attributes: Any
) -> Span:
    """Starts the span of one attempt.

    The span's id is a hash of the lease. So when a worker is killed, the scheduler can send the
    span in its place, and the child spans that the worker has already sent get their parent.
    """
    token = _chosen_span_id.set(int.from_bytes(hashlib.sha256(lease.encode()).digest()[:8]))
    try:
        context, named = context_of(of_job), _named(attributes)
        return tracer.start_span("attempt", context, SpanKind.CONSUMER, named, start_time=start_ns)
    finally:
        _chosen_span_id.reset(token)


def mark_failed(span: Span, error: Exception) -> None:
    """Marks the span as failed with the error's code. The message may quote a user's data."""
    code = str(error.code if isinstance(error, OmnispoolError) else Code.INTERNAL_ERROR)
    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR, code)


def child_span(name: str, parent: Span) -> AbstractContextManager[Span]:
    """Times a block without making its span current, so another task may end the block."""
    return ending(tracer.start_span(name, trace.set_span_in_context(parent, Context())))


@contextmanager
def ending(span: Span) -> Iterator[Span]:
    """Ends the span when the block exits. Unlike `with span`, it records no error's message."""
    try:
        yield span
    except Exception as error:
        mark_failed(span, error)
        raise
    finally:
        span.end()


def _named(attributes: dict[str, Any]) -> dict[str, Any]:
    return {f"omnispool.{name}": value for name, value in attributes.items() if value is not None}
