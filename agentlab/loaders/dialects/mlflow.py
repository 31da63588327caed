"""The attributes of MLflow's spans and traces."""

from agentlab.loaders.dialects.base import Dialect

MLFLOW = Dialect(
    "mlflow",
    {
        "kind": "mlflow.spanType",
        "input": "mlflow.spanInputs",
        "output": "mlflow.spanOutputs",
        "model": "mlflow.llm.model",
        "provider": "mlflow.llm.provider",
        "parameters": "invocation_params",
        "tools": "mlflow.chat.tools",
        "usage": "mlflow.chat.tokenUsage",
        "cost": "mlflow.llm.cost",
        "call_id": "tool_call_id",
        "conversation_id": "mlflow.trace.session",
        "user_id": "mlflow.trace.user",
    },
    kinds={"chat_model": "llm", "parser": "other", "memory": "other"},
    ignored=("mlflow.chat.messages", "mlflow.traceRequestId"),
    plumbing=("mlflow.",),
)
