"""The mlflow logger, against a real server on loopback and against servers that fail."""

import base64
import http.client
import json
import os
import secrets
import signal
import socket
from pathlib import Path

import pytest
from conftest import QuietHandler

from logged_runs import ACCURACY, fall_back_to_step_12
from ranks import ENDLESS, free_port
from support import LATEST, finish, fit, has_logged, records, start, trainctl, wait_until
from viewers import needs_viewers

pytestmark = needs_viewers


@pytest.fixture
def experiment():
    return f"tür & {secrets.token_hex(4)}"


def logger(address, experiment="e", **more):
    return "loggers=" + json.dumps({"mlflow": {"tracking_uri": address, "experiment_name": experiment, **more}})


def logged(key):
    return [(record["batch"], record[key]) for record in records("a", key)]


def texts(run, kind):
    return {item["key"]: item.get("value", "") for item in run["data"][kind]}


def test_the_server_shows_the_parameters_and_each_step_once_across_a_kill(mlflow, experiment):
    settings = logger(mlflow.address, experiment, tags={"team": "vision"})
    fall_back_to_step_12(settings)
    [run] = mlflow.runs(experiment)
    assert run["info"]["status"] == "KILLED"
    assert "warning: mlflow" not in fit(settings, "--resume", "max_duration=70ep").err

    [run] = mlflow.runs(experiment)
    assert (run["info"]["run_name"], run["info"]["status"]) == ("a", "FINISHED")
    assert texts(run, "params").items() >= {"optimizer.adamw.lr": "0.01", "model": "mlp", "max_duration": "3ep"}.items()
    assert texts(run, "tags").items() >= {"team": "vision", "trainctl.changed.max_duration": "70ep"}.items()
    for key in ("loss/train", "lr"):
        assert mlflow.history(run, key) == logged(key)
    assert len(logged("lr")) == 700  # More than one request's worth.
    assert set(logged(ACCURACY)) <= set(mlflow.history(run, ACCURACY))


def test_a_replaced_run_and_an_evaluation_are_runs_of_their_own(mlflow, experiment):
    variables = {"MLFLOW_TRACKING_URI": mlflow.address + "/", "MLFLOW_EXPERIMENT_NAME": experiment}
    fit("loggers=mlflow", "optimizer={sgd: {lr: 1e30}}", env=variables, code=4)
    fit("loggers={mlflow: {log_interval: 10}}", "save_overwrite=true", env=variables)
    trainctl("eval", LATEST, "loggers=mlflow", env=variables)
    failed, trained, evaluated = sorted(mlflow.runs(experiment), key=lambda run: run["info"]["start_time"])
    assert failed["info"]["status"] == "FAILED"
    assert mlflow.history(trained, "lr") == logged("lr")[9::10]
    assert mlflow.history(evaluated, ACCURACY) == logged(ACCURACY)[-1:]


def test_names_that_mlflow_forbids_are_made_to_fit(mlflow, experiment):
    evaluators = "evaluators=[{evaluator: {label: '..é <🙂>', eval_dataset: {digits: {}}}}]"
    callbacks = "callbacks={timer+odd: {}}"
    assert "warning" not in fit(logger(mlflow.address, experiment), "val_dataset=None", evaluators, callbacks).err
    [run] = mlflow.runs(experiment)
    assert mlflow.history(run, "metrics/_.é ___/Accuracy") == logged("metrics/..é <🙂>/Accuracy")


def test_names_that_would_get_one_key_are_kept_apart(mlflow, experiment):
    evaluators = [{"evaluator": {"label": label, "eval_dataset": {"digits": {}}}} for label in ("age<9", "age>9")]
    settings = logger(mlflow.address, experiment, tags={"a?": 1, "a!": 2, "x" * 246 + "/y": 3})
    assert "warning" not in fit(settings, "val_dataset=None", f"evaluators={json.dumps(evaluators)}").err
    [run] = mlflow.runs(experiment)
    for key in ("metrics/age_9/Accuracy", "metrics/age_9/Accuracy_2"):
        assert mlflow.history(run, key) == logged("metrics/age>9/Accuracy")
    assert texts(run, "tags").items() >= {"a_": "2", "a__2": "1", "x" * 246 + "_": "3"}.items()


def test_an_experiment_can_be_given_by_its_id(mlflow, experiment):
    number = mlflow.ask("experiments/create", {"name": experiment})["experiment_id"]
    fit("loggers=mlflow", env={"MLFLOW_TRACKING_URI": mlflow.address, "MLFLOW_EXPERIMENT_ID": number})
    assert len(mlflow.runs(experiment) or []) == 1


@pytest.mark.parametrize(("password", "expected"), [("", "Bearer t"), ("p", "Basic bWU6cA==")])
def test_a_name_with_a_password_comes_before_a_token(serve, password, expected):
    credentials = set()

    class Refusing(QuietHandler):
        def do_GET(self):
            credentials.add(self.headers["Authorization"])
            self.send_error(403)

    variables = {"MLFLOW_TRACKING_TOKEN": "t", "MLFLOW_TRACKING_USERNAME": "me", "MLFLOW_TRACKING_PASSWORD": password}
    fit(logger(serve(".", Refusing), wait_at_end=1), env=variables)
    assert credentials == {expected}


def test_a_dead_server_is_reported_and_a_resume_sends_what_it_missed(mlflow, experiment):
    ran = fit(logger(f"http://127.0.0.1:{free_port()}"))
    assert ran.result["status"] == "finished"
    assert ran.err.count("training is not affected") == 1
    assert "--resume sends the rest" in ran.err
    fit(logger(mlflow.address, experiment), "--resume")
    [run] = mlflow.runs(experiment)
    assert mlflow.history(run, "loss/train") == logged("loss/train")


def test_a_server_that_never_answers_holds_up_neither_training_nor_a_signal():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert "has not taken all" in fit(logger(address, wait_at_end=0.1)).err
        process = start("fit", "small.yaml", logger(address, wait_at_end=1e6), *ENDLESS, "run_name=b")
        wait_until(has_logged("b"))
        process.send_signal(signal.SIGTERM)
        assert "has not taken all" in finish(process, 75).err


@pytest.mark.parametrize("is_at_the_end", [False, True])
def test_steps_arrive_once_though_an_answer_is_lost(mlflow, experiment, serve, is_at_the_end):
    credentials, lost = set(), []

    class Relay(QuietHandler):
        def do_POST(self):
            credentials.add(self.headers["Authorization"])
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server = http.client.HTTPConnection("127.0.0.1", mlflow.port)
            server.request(self.command, self.path, body or None, {"Content-Type": "application/json"})
            answer = server.getresponse()
            if b'"metrics"' in body and not lost:
                lost.append(body)
                return self.send_error(502)
            self.send_response(answer.status)
            self.end_headers()
            self.wfile.write(answer.read())

        do_GET = do_POST

    settings = logger(serve(".", Relay), experiment), "val_dataset=None"
    variables = {"MLFLOW_TRACKING_USERNAME": "me", "MLFLOW_TRACKING_PASSWORD": "pass word"}
    if is_at_the_end:
        assert "has caught up" in fit(*settings, env=variables).err
    else:
        process = start("fit", "small.yaml", *settings, "hidden=[2048, 2048]", *ENDLESS, env=os.environ | variables)
        while "has caught up" not in process.stderr.readline():
            assert process.poll() is None
        process.send_signal(signal.SIGTERM)
        finish(process, 75)
    [run] = mlflow.runs(experiment)
    history = mlflow.history(run, "loss/train")
    assert history == logged("loss/train")[: 30 if is_at_the_end else max(len(history), 1)]
    assert credentials == {"Basic " + base64.b64encode(b"me:pass word").decode()}
    assert "pass word" not in Path("a/recipe.yaml").read_text()


def test_the_servers_own_reason_for_a_refusal_is_shown(mlflow, serve):
    reasons = []

    class UnderAnotherName(QuietHandler):
        def do_GET(self):
            server = http.client.HTTPConnection("127.0.0.1", mlflow.port)
            server.request("GET", self.path, headers={"Host": "tracking.example.org"})
            answer = server.getresponse()
            reasons.append(answer.read())
            self.send_response(answer.status)
            self.end_headers()
            self.wfile.write(reasons[-1])

        do_POST = do_GET

    shown = fit(logger(serve(".", UnderAnotherName), wait_at_end=1)).err
    assert b"Host header" in reasons[0]
    assert f'answered 403: "{reasons[0].decode()}"' in shown


def test_another_kind_of_server_is_named_as_such(serve):
    assert "answered 404, and not as MLflow does" in fit(logger(serve("."))).err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("loggers=mlflow", "MLFLOW_TRACKING_URI is no http"),
        (logger("sqlite:///runs.db"), "start `mlflow server`"),
        (logger("http://me:hunter2@127.0.0.1:1"), "set MLFLOW_TRACKING_USERNAME"),
    ],
)
def test_an_address_that_cannot_work_is_refused_before_training(setting, message):
    assert message in fit(setting, code=2).err
    assert not Path("a").exists()
