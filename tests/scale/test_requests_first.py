"""A poll lets short requests finish first, and no request can hold it for long."""

from concurrent.futures import ThreadPoolExecutor, wait

from scheduling.tasks.requests_first import RequestsFirst


def test_a_poll_starts_when_the_request_ends():
    requests = RequestsFirst(seconds=600)
    with ThreadPoolExecutor(1) as pool:
        with requests.serving():
            poll = pool.submit(requests.wait)
            assert not wait([poll], timeout=0.05).done
        assert wait([poll], timeout=60).done


def test_a_poll_does_not_wait_for_the_end_of_a_long_request():
    requests = RequestsFirst(seconds=0.01)
    with ThreadPoolExecutor(1) as pool, requests.serving():
        assert wait([pool.submit(requests.wait)], timeout=60).done
