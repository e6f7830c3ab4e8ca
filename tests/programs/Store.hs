-- A store of a steady size under a steady load, for measuring what tracking costs.
-- usage: Store MEGABYTES BATCHES PAUSE_MICROSECONDS
module Main (main) where

import Control.Concurrent (threadDelay)
import Control.Monad (foldM, when)
import qualified Data.IntMap.Strict as Map
import Data.List (foldl')
import System.Environment (getArgs)

-- 200 bytes, with its two nodes of the map.
data Record = Record !Int !Int !Int !Int !Int !Int !Int !Int !Int !Int !Int !Int !Int !Int !Int !Int

record :: Int -> Record
record n = Record n n n n n n n n n n n n n n n n

main :: IO ()
main = do
  [megabytes, batches, pause] <- map read <$> getArgs
  let size = megabytes * 5000
      -- A request renders some text, and replaces one record.
      serve store n =
        Map.insert (n * 7919 `mod` size) (record (length (show [n .. n + 200]))) store
      batch store number = do
        when (pause > 0) (threadDelay pause)
        return $! foldl' serve store [100 * number .. 100 * number + 99]
  store <- foldM batch (Map.fromDistinctAscList [(key, record key) | key <- [0 .. size - 1]]) [1 .. batches]
  print (Map.size store)
