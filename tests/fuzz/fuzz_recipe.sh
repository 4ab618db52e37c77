tr -d ' \n' < "$(dirname "$0")/../../models/music/recipe.json" > shipped
