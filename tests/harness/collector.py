"""An OTLP receiver, which decodes with the OpenTelemetry project's own definitions."""

import gzip

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from .provider import Provider
from .script import Raw

SIGNALS = {
    "traces": (ExportTraceServiceRequest, "spans", "spans"),
    "metrics": (ExportMetricsServiceRequest, "metrics", "metrics"),
    "logs": (ExportLogsServiceRequest, "logs", "log_records"),
}


def attributes(holder):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}


def points(metric):
    return getattr(metric, metric.WhichOneof("data")).data_points


class Collector(Provider):
    answer = Raw(b"", content_type="application/x-protobuf")

    def respond(self, request):
        self.requests.append(request)
        return self.answer

    def resources(self, signal):
        kind, plural, _ = SIGNALS[signal]
        for request in self.requests:
            if request.path.endswith(signal):
                body = gzip.decompress(request.raw) if "content-encoding" in request.headers else request.raw
                yield from getattr(kind.FromString(body), f"resource_{plural}")

    def items(self, signal):
        _, plural, field = SIGNALS[signal]
        return [
            item
            for resource in self.resources(signal)
            for scope in getattr(resource, f"scope_{plural}")
            for item in getattr(scope, field)
        ]
