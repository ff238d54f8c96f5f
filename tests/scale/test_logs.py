from unittest.mock import Mock

from celery.worker import request
from kombu import Message


def test_a_task_that_cannot_be_acknowledged_in_a_failover_is_a_warning_without_a_traceback(caplog):
    channel = Mock(no_ack_consumers=None)
    channel.basic_ack.side_effect = ConnectionError("You can't write against a read only replica.")
    Message(channel=channel, delivery_tag="tag").ack_log_error(request.logger, (ConnectionError,))
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "read only replica" in caplog.text and "Traceback" not in caplog.text
