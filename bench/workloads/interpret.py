"""Takes the interpreter through its imports, its compiler, regular expressions and JSON."""

import ast
import json
import re
from pathlib import Path

source = Path(json.__file__).read_text()
tree = ast.parse(source)
compile(tree, "json", "exec")
words = sorted(set(re.findall(r"\w+", ast.dump(tree))))
print(len(json.loads(json.dumps({word: len(word) for word in words}))))
