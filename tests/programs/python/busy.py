"""Work to be timed.

usage: busy.py allocate      does little but allocate, for each line of its input
       busy.py serve PORT    is a web service
"""
import json
import logging
import sqlite3
import sys


class Row:
    def __init__(self, number):
        self.number, self.name = number, f"row {number}"


def allocate():
    for _ in sys.stdin:
        for _ in range(3000):
            rows = [Row(number) for number in range(1000, 2000)]
        print(len(rows), "done", flush=True)


def serve(port):
    import flask
    import wsgiref.simple_server as wsgi
    app, database = flask.Flask(__name__), sqlite3.connect(":memory:")
    database.execute("create table rows(number, name)")
    database.executemany("insert into rows values(:number, :name)", (vars(Row(number)) for number in range(30)))
    page = app.jinja_env.from_string("{% for row in rows %}<li title='{{ row.name }}'>{{ row.number }}{% endfor %}{{ data }}")

    @app.route("/")
    def index():
        rows = [{"number": number, "name": name} for number, name in database.execute("select * from rows")]
        return flask.render_template(page, rows=rows, data=json.dumps(rows))

    wsgi.WSGIRequestHandler.log_message = lambda _, *words: logging.info(*words)
    wsgi.make_server("127.0.0.1", int(port), app).serve_forever()


globals()[sys.argv[1]](*sys.argv[2:])
