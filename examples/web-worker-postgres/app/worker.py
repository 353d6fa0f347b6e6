"""Does each new job."""
import time

from database import query

while True:
    for text in query("UPDATE jobs SET done = true WHERE NOT done RETURNING text"):
        print("Did", text, flush=True)
    time.sleep(1)
